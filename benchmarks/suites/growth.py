"""Every planning function and verb on a small model, a large one, and one ten times as large; and awkward shapes."""

import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import problems
from harness import Row, timed

import riskmdp as rm

SIDES = (8, 30, 95)
TAIL, NESTED = rm.CVaR(0.1), rm.Nested(rm.CVaR(0.3))
VERBS = [
    "check",
    "solve --risk cvar:0.1",
    "evaluate --risk cvar:0.3 --nested",
    "simulate --risk cvar:0.3 --nested",
    "frontier",
    "compare --risk mean nested:cvar:0.3 entropic:0.1",
    "replay --risk cvar:0.3 --nested --steps 10",
]


def functions(mdp, folder):
    plain, budgeted = rm.solve(mdp, NESTED).policy, rm.solve(mdp, TAIL).policy
    objectives = [rm.Mean(), NESTED, TAIL, rm.MeanCVaR(0.1, 0.5), rm.Entropic(0.1), rm.EVaR(0.1), rm.VaR(0.1)]
    return {f"solve, {objective!r}": partial(rm.solve, mdp, objective) for objective in objectives} | {
        "from_table": partial(rm.MDP.from_table, mdp.to_table(), discount=0.9),
        "evaluate, CVaR of a plain policy": partial(rm.evaluate, mdp, plain, TAIL),
        "evaluate, CVaR of a policy with a budget": partial(rm.evaluate, mdp, budgeted, TAIL),
        "distribution of a plain policy": partial(rm.distribution, mdp, plain),
        "simulate, 10,000 episodes": partial(rm.simulate, mdp, budgeted, 10_000),
        "risk_levels, 6 levels": partial(rm.risk_levels, mdp, [0, 0.05, 0.1, 0.3, 0.6, 1]),
        "save and load": lambda: (budgeted.save(folder / "p.riskmdp"), rm.load(folder / "p.riskmdp")),
    }


def commands(mdp, folder):
    path, table = folder / f"{len(mdp.states)}.csv", mdp.to_table()
    table.assign(state=table.state.map(str), next_state=table.next_state.map(str)).to_csv(path, index=False)
    command = [sys.executable, "-m", "riskmdp"]
    return {
        f"riskmdp {verb}": partial(
            subprocess.run, [*command, *verb.split(), "--discount=0.9", path], capture_output=True, check=True
        )
        for verb in VERBS
    }


def run(bench):
    with tempfile.TemporaryDirectory() as folder:
        grids = [problems.pit_grid(side, 0.9) for side in SIDES]
        small, large, larger = (functions(mdp, Path(folder)) | commands(mdp, Path(folder)) for mdp in grids)
        for name in small:
            times = [timed(small[name], 0)[0], timed(large[name], once=True)[0], timed(larger[name], once=True)[0]]
            yield Row(name, times[2], "s", note=f"small {times[0]:.2g} s; large {times[1]:.2g} s")
    yield from shapes()
    yield interruption()


def shapes():
    for name, mdp, tail in (
        ("A chain of 2,000 states, discount 0.99", problems.chain(2000, discount=0.99), 0.1),
        ("A 15 x 15 grid, discount 0.9999", problems.pit_grid(15, 0.9999), 0.1),
        ("100 states, 100 outcomes a row", problems.scattered(100, 4, 100, discount=0.9), 0.1),
        ("30 states, 300 actions", problems.scattered(30, 300, 4, discount=0.9), 0.1),
        ("30 states, discount 0.999", problems.scattered(30, 3, 4, discount=0.999), 0.1),
        ("30 states, horizon 1,000", problems.scattered(30, 3, 4, horizon=1000), 0.1),
        ("200 states, tail 0.001", problems.scattered(200, 4, 5, discount=0.9), 0.001),
    ):
        kinds = {"Nested": rm.Nested(rm.CVaR(tail)), "EVaR": rm.EVaR(tail), "CVaR": rm.CVaR(tail)}
        if mdp.discount != 0.999:  # there it takes minutes
            kinds["VaR"] = rm.VaR(tail)
        found = {kind: timed(partial(rm.solve, mdp, objective), once=True) for kind, objective in kinds.items()}
        assert found["EVaR"][1].value <= found["CVaR"][1].bounds[1]
        note = "; ".join(f"{kind} {seconds:.2g} s" for kind, (seconds, _) in found.items() if kind != "CVaR")
        yield Row(f"{name}: CVaR", found["CVaR"][0], "s", note=note)


def interruption():
    """The longest that any of some long calls goes on after a signal."""
    grid, endless, slowest = problems.pit_grid(300), problems.pit_grid(300, 1), 0.0
    calls = [partial(rm.solve, grid, objective) for objective in (TAIL, rm.EVaR(0.1), rm.VaR(0.1))]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for call in (*calls, partial(rm.solve, endless, TAIL), partial(rm.simulate, grid, "uniform", 10**7)):
        due = time.perf_counter() + 2
        signal.alarm(2)
        try:
            call()
        except (KeyboardInterrupt, rm.TooLarge):
            slowest = max(slowest, time.perf_counter() - due)
        signal.alarm(0)
    return Row("Stopping after Ctrl-C, the slowest of five long calls", slowest, "s", at_most=1)
