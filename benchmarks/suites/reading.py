"""Models in, policies out: files, functions, Gymnasium, saving and the report page."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import problems
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import Row, timed

import riskmdp as rm
from riskmdp.plots import style


def outcomes(states):
    """Four actions and four random successors, with chances of 17 digits."""
    random, size = np.random.default_rng(0), 16 * states
    return {
        "state": np.arange(size) // 16,
        "action": np.arange(size) // 4 % 4,
        "next_state": random.integers(states, size=size),
        "probability": random.dirichlet(np.ones(4), size // 4).ravel(),
        "reward": random.normal(size=size).round(3),
    }


def seconds_to_read(path, table):
    seconds, mdp = timed(lambda: rm.read(path, discount=0.9))
    assert np.array_equal(mdp.state_labels.index[mdp.outcomes.next_state], table["next_state"])
    assert np.array_equal(mdp.signal("reward"), table["reward"])
    assert np.allclose(mdp.outcomes.probability, table["probability"], rtol=1e-12, atol=0)
    return seconds


def reading(folder):
    table = outcomes(1_000_000)
    for kind, write, target in (("CSV", pa.csv.write_csv, 10), ("Parquet", pa.parquet.write_table, 3)):
        write(pa.table(table), path := folder / f"model.{kind.lower()}")
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        yield Row(f"Read 16 million outcomes, {kind}", seconds_to_read(path, table), "s", at_most=target, note=size)

    table = outcomes(62_500)
    names = np.array([f"pump {state:06} worn" for state in range(62_500)], object)
    table |= {column: names[table[column]] for column in ("state", "next_state")}
    pa.table(table).to_pandas().to_csv(path := folder / "typed.csv", sep=";", decimal=",", index=False)
    yield Row("Read 1 million outcomes, CSV with text labels and decimal commas", seconds_to_read(path, table), "s")


def exploring():
    def step(place, action):
        return [(0.8, (place + action) % 100_000, 1.0), (0.2, place, 0.0)]

    seconds, mdp = timed(lambda: rm.MDP.from_function(step, start=0, actions=range(1, 6), discount=0.9))
    assert len(mdp.outcomes.state) == 1_000_000
    yield Row("`from_function`, 1 million outcomes", seconds, "s")
    dense = np.random.default_rng(0).dirichlet(np.ones(2000), (2000, 4))
    seconds, mdp = timed(lambda: rm.MDP.from_arrays(dense, np.ones((2000, 4)), discount=0.9), once=True)
    assert len(mdp.outcomes.state) == dense.size
    yield Row("`from_arrays`, 16 million outcomes, dense", seconds, "s")
    seconds, mdp = timed(lambda: rm.MDP.from_gymnasium("Taxi-v4"))
    assert len(mdp.states) == 500
    yield Row("`from_gymnasium`, Taxi", 1e3 * seconds, "ms")


def writing(folder):
    mdp, path = problems.pit_grid(1000, discount=0.5), folder / "grid.riskmdp"
    policy = rm.solve(mdp, rm.Mean()).policy
    yield Row("Fingerprint a 1,000 x 1,000 grid", timed(lambda: str(type(mdp).fingerprint.func(mdp)))[0], "s")
    yield Row("Save its policy", timed(lambda: rm.save(policy, path))[0], "s")
    seconds, loaded = timed(lambda: rm.load(path))
    assert np.array_equal(loaded.decisions.action, policy.decisions.action)
    yield Row("Load it", seconds, "s", note=f"{path.stat().st_size / 1e6:.1f} MB")
    yield Row("Export its rules", timed(lambda: policy.export(folder / "rules.csv"), once=True)[0], "s")
    values = pd.Series(mdp.geometry.reward, mdp.state_labels.index)
    seconds, _ = timed(lambda: style.save(rm.plots.values(mdp, values, policy).figure, folder / "grid.png"), 0)
    yield Row("Plot it", seconds, "s")
    seconds, compared = timed(lambda: rm.report.write(rm.worlds.cliff(), folder / "cliff.html"))
    assert not compared.notes
    yield Row("Report on the cliff, seven tails", seconds, "s")
    for side in (30, 95):
        write = partial(rm.report.write, problems.pit_grid(side, 0.9), folder / "grid.html")
        yield Row(f"Report on a {side} x {side} grid", timed(write, once=True)[0], "s")


def run(bench):
    with tempfile.TemporaryDirectory() as folder:
        yield from reading(Path(folder))
        yield from exploring()
        yield from writing(Path(folder))
