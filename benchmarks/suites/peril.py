"""Gagne & Dayan: the reproduction, risk levels, and replay's speed and heuristics."""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from harness import Row, timed

import riskmdp as rm

HEURISTICS = ("gain-need", "sweeping", "random")
UPDATES = (10, 20, 40, 80)
# The heuristics' constants were chosen on worlds with seeds below 100.
HELD_OUT = [(seed, 8 + seed % 7) for seed in range(1000, 1021)]


def scattered(seed, side):
    """10% walls, 4% pits at -10, a recurring +1 and a goal at +10, all placed at random with the start."""
    random = np.random.default_rng(seed)
    cells = np.where(random.random(side**2) < 0.1, "#", ".")
    marks = [*"SAG", *"P" * (side**2 // 25)]
    cells[random.choice(side**2, len(marks), replace=False)] = marks
    legend = {"A": 1, "G": rm.worlds.Cell(10, terminal=True), "P": rm.worlds.Cell(-10, terminal=True)}
    picture = "\n".join(map("".join, cells.reshape(side, side)))
    return rm.worlds.grid(picture, legend, rm.worlds.compass(0.9), discount=0.9 if seed % 2 else 0.95)


def reproduction():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "riskmdp", "reproduce", "peril", "--out", folder]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        assert (~pd.read_csv(Path(folder) / "comparison.csv").agrees).sum() == 2
    yield Row("`riskmdp reproduce peril`, whole process", seconds, "s", at_most=20)


def levels(bench):
    models = {"a 100 x 100 grid, discount 0.99": problems.pit_grid(100), "a garnet of 3,000": problems.garnet(3000)}
    for name, mdp in (({"cliffwalk-3294": bench.cliffwalk} if bench.models else {}) | models).items():
        seconds, found = timed(partial(rm.risk_levels, mdp))
        for level in (0, 1):
            assert np.isclose(found.start[level], rm.solve(mdp, rm.CVaR(level)).value, rtol=1e-5)
        if name in models:
            yield Row(f"21 risk levels on {name}", seconds, "s")
        else:
            note = f"{seconds:.2f} s"
            yield Row(f"21 risk levels on {name}", seconds / bench.yardstick, "QuantEcon solves", 100, note=note)


def replay_speed():
    objective = rm.Nested(rm.CVaR(0.3))
    rm.replay(rm.worlds.line(), objective)
    cases = [("exact", 100, 20), ("gain-need", 10_000, 100), ("sweeping", 10_000, 100)]
    for (method, steps, side), kind in product(cases, ("scattered", "step-cost")):
        mdp = scattered(2001, side) if kind == "scattered" else problems.pit_grid(side, 0.95, seed=2001)
        seconds, found = timed(partial(rm.replay, mdp, objective, steps, method=method), budget=0)
        assert np.isclose(found.value, rm.evaluate(mdp, found.policy, objective).value, rtol=1e-5, atol=1e-4)
        work = f"{steps:,} {method} replay steps, nested CVaR(0.3), {kind} {side} x {side}"
        yield Row(work, seconds, "s", at_most=10, note="with the true value at every step")
    for side in (100, 300):
        seconds, _ = timed(partial(rm.replay, scattered(2001, side), objective, 30), budget=0)
        yield Row(f"30 exact replay steps, nested CVaR(0.3), scattered {side} x {side}", seconds, "s")
    # Near the mean, a change of policy reaches the true values of far more states.
    mdp = problems.pit_grid(100, 0.95, seed=2001)
    for every in (1, 100):
        seconds, _ = timed(partial(rm.replay, mdp, rm.Mean(), 10_000, method="gain-need", every=every), budget=0)
        work = "10,000 gain-need replay steps, mean, step-cost 100 x 100"
        yield Row(work, seconds, "s", at_most=10, note=f"every={every}")


def gains(mdp, tail, steps, method):
    found = rm.replay(mdp, rm.Nested(rm.CVaR(tail)), steps, method=method)
    return found.steps.value.to_numpy() - found.initial_value


def heuristics():
    """Each order's gain at the start, as a share of exact replay's. Worlds with nothing to gain are left out."""
    runs = []
    for (seed, side), tail in product(HELD_OUT, (1, 0.3, 0.1)):
        mdp = scattered(seed, side)
        if (exact := gains(mdp, tail, UPDATES[-1], "exact"))[UPDATES[0] - 1] > 1e-6:
            runs.append({"exact": exact} | {m: gains(mdp, tail, 2 * UPDATES[-1], m) for m in HEURISTICS})
    for method in ("exact", *HEURISTICS):
        counts = [n for n in (5, *UPDATES, 160) if n <= len(runs[0][method])]
        curve = [np.median([run[method][n - 1] / run["exact"][-1] for run in runs]) for n in counts]
        note = ", ".join(f"{share:.0%} at {n}" for n, share in zip(counts, curve, strict=True))
        yield Row(f"{method}: median gain, against exact replay's after 80 updates", 100 * curve[4], "%", note=note)
    for method, n in product(HEURISTICS, UPDATES):
        shares = np.array([run[method][2 * n - 1] / run["exact"][n - 1] for run in runs])
        note = f"90% or more in {(shares >= 0.9).sum()} of {len(runs)} cases"
        work = f"{method}: median gain after {2 * n} updates, against exact replay's after {n}"
        yield Row(work, 100 * np.median(shares), "%", at_least=90 if method == HEURISTICS[0] else None, note=note)


def run(bench):
    yield from reproduction()
    yield from levels(bench)
    yield from replay_speed()
    yield from heuristics()
