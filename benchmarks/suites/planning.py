"""Mean, nested and whole-return CVaR, beside the peers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import peers
import problems
from harness import Row, timed

import riskmdp as rm
from riskmdp.planning import layouts


def run(bench):
    yield from beside_the_peers("Grid 100 x 100", problems.pit_grid(100), nested=True)
    yield from beside_the_peers("Grid 100 x 100, mirrored", problems.pit_grid(100, seed=1, mirrored=True), nested=True)
    yield from beside_the_peers("Grid 500 x 500", problems.pit_grid(500), nested=True)
    yield from beside_the_peers("Garnet", problems.garnet(), nested=False)
    if bench.models:
        yield from cliffwalk(bench)
        yield from public_models(bench)
    yield from whole_process()


def afresh(mdp):
    """Without the order of sweeps that an earlier solve found."""
    layouts._known.clear()
    return mdp


def beside_the_peers(name, mdp, nested):
    ours, mean = timed(lambda: rm.solve(afresh(mdp), rm.Mean(), tolerance=peers.GAP))
    arrays, theirs = problems.Arrays.of(mdp), {}
    for peer in (peers.quantecon, peers.stormpy, peers.mdpsolver):
        theirs[peer.__name__], value = timed(peer(arrays), once=len(mdp.states) > 50_000 and peer != peers.quantecon)
        assert abs(value - mean.value) < 1e-3, (peer.__name__, value, mean)
    fastest = min(theirs.values())
    note = f"ours {ours:.3g} s; " + ", ".join(f"{peer} {seconds:.3g} s" for peer, seconds in theirs.items())
    yield Row(f"{name}, Mean: speed over the fastest peer", fastest / ours, "x", at_least=2, note=note)
    if nested:
        ours, found = timed(lambda: rm.solve(afresh(mdp), rm.Nested(rm.CVaR(0.3)), tolerance=peers.GAP))
        check_nested(mdp, found)
        work = f"{name}, Nested(CVaR(0.3)): speed over the fastest peer's Mean"
        yield Row(work, fastest / ours, "x", at_least=1, note=f"ours {ours:.3g} s")


def check_nested(mdp, found, gap=peers.GAP):
    """The values satisfy the nested recursion, worked out here with a sort."""
    graph, tail = mdp.process.graph, max(found.objective.measure.tail, 1e-12)
    values, sizes = np.append(found.values, 0), np.diff(graph.first_outcome)
    row, worth = np.repeat(np.arange(len(sizes)), sizes), graph.reward + mdp.discount * values[graph.successor]
    place = row, np.arange(len(row)) - graph.first_outcome[row]
    chances, worths = np.zeros((2, len(sizes), sizes.max()))
    order = np.lexsort((worth, row))
    chances[place], worths[place] = graph.probability[order], worth[order]
    risk = (np.diff(np.minimum(chances.cumsum(axis=1), tail), prepend=0) * worths).sum(axis=1) / tail
    assert np.abs(np.maximum.reduceat(risk, graph.first_row[:-1]) - values[:-1]).max() < gap


def cliffwalk(bench):
    mdp, tails = bench.cliffwalk, [0, *np.geomspace(0.01, 1, 20)]
    nested = [rm.Nested(rm.CVaR(tail)) for tail in tails]
    seconds, found = timed(lambda: list(map(partial(rm.solve, afresh(mdp), tolerance=1e-3), nested)))
    for result in found:
        check_nested(mdp, result, 1e-3)
    yield bench.in_yardsticks("21 nested tails on cliffwalk-3294, to 1e-3", seconds, 10)
    seconds, best = timed(lambda: rm.solve(mdp, rm.CVaR(0.05), tolerance=0.02))
    assert abs(rm.CVaR(0.05)(rm.simulate(mdp, best.policy, episodes=100_000, seed=0).returns) - best.value) < 0.3
    yield bench.in_yardsticks("CVaR(0.05) on cliffwalk-3294, gap 0.02", seconds, 270)


def public_models(bench):
    for name, (_, mean, nested, (low, high)) in problems.HAU.items():
        mdp = bench.hau(name)
        seconds, best = timed(partial(rm.solve, mdp, rm.CVaR(0.25)), budget=0.2)
        assert best.bounds[0] <= high and low <= best.bounds[1], (name, best)
        for objective, known in ((rm.Mean(), mean), (rm.Nested(rm.CVaR(0.25)), nested)):
            assert np.isclose(rm.solve(mdp, objective).value, known, rtol=2e-6, atol=2e-5), (name, objective)
        yield Row(f"CVaR(0.25) on {name}", seconds, "s", at_most=3)


def whole_process():
    command = [sys.executable, "-m", "riskmdp", "solve", "cliff", "--risk", "cvar:0.1", "--json"]
    with tempfile.TemporaryDirectory() as cache:

        def solve():
            done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            assert abs(json.loads(done.stdout)["value"] - 0.64) < 2e-3
            return done.stderr

        began = time.perf_counter()
        assert b"compiling" in solve()
        yield Row("A small CVaR solve as a whole process, the first time", time.perf_counter() - began, "s", at_most=15)
        yield Row("The same, with a warm cache", timed(solve, budget=3)[0], "s", at_most=1.5)
