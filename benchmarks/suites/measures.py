"""Entropic risk, EVaR, VaR and the frontier."""

from functools import partial

import numpy as np
import problems
from harness import Row, timed

import riskmdp as rm


def run(bench):
    yield from frontiers({"the cliff world": rm.worlds.cliff()})
    if bench.models:
        yield from frontiers({"cliffwalk-3294": bench.cliffwalk, "inventory1": bench.hau("inventory1")})
        yield from entropic(bench)
        yield from published_evar(bench)
        yield from public_models(bench)


def entropic(bench):
    mdp = rm.read(bench.models / "cliffwalk-3294.csv", discount=0.95, horizon=100, start=3230)
    seconds, best = timed(lambda: rm.solve(mdp, rm.Entropic(0.1)))
    assert abs(rm.Entropic(0.1)(rm.simulate(mdp, best.policy, episodes=100_000, seed=0).returns) - best.value) < 0.1
    yield bench.in_yardsticks("Entropic(0.1) on cliffwalk-3294, horizon 100", seconds, 8)


def published_evar(bench):
    for path, tail, settings, known, digit in (
        ("hau/machine.csv", 0.1, {"discount": 0.8, "horizon": 100, "start": 1}, -6.729, 1e-3),
        ("hau/inventory1.csv", 0.1, {"discount": 0.9, "horizon": 100, "start": 1}, 188.42, 1e-2),
        ("su/gambler.csv", 0.2, {"discount": 1, "start": dict.fromkeys(range(2, 9), 1 / 7)}, 1.10057, 1e-5),
    ):
        mdp = rm.read(bench.models / path, **settings)
        seconds, best = timed(partial(rm.solve, mdp, rm.EVaR(tail)), budget=0.2)
        assert best.bounds[0] - digit <= known <= best.bounds[1] + digit, (path, best)
        note = "bounds {:.6g} to {:.6g}".format(*best.bounds)
        yield Row(f"EVaR({tail}) on {path}, known to be {known}", seconds, "s", note=note)


def public_models(bench):
    for name, (_, _, _, (low, high)) in problems.HAU.items():
        mdp = bench.hau(name)
        for measure in (rm.EVaR(0.25), rm.VaR(0.25)):
            seconds, best = timed(partial(rm.solve, mdp, measure), budget=0.2)
            assert best.value <= high if isinstance(measure, rm.EVaR) else best.bounds[1] >= low
            sampled = rm.VaR(0.26)(rm.simulate(mdp, best.policy, episodes=50_000, seed=0).returns)
            assert sampled >= best.value - 1e-6, (name, best, sampled)
            yield Row(f"{type(measure).__name__}(0.25) on {name}", seconds, "s", at_most=5)


def frontiers(models):
    objectives, some = [rm.CVaR(tail) for tail in np.linspace(0.02, 1, 50)], (0, 4, 24, 48)
    for name, mdp in models.items():
        seconds, found = timed(partial(rm.frontier, mdp, objectives))
        singles = [timed(partial(rm.solve, mdp, objectives[i]), budget=0.2) for i in some]
        for point, (_, single) in zip((found.results[i] for i in some), singles, strict=True):
            assert point.value <= single.bounds[1] and single.value <= point.bounds[1]
        hardest = max(alone for alone, _ in singles)
        note = f"{seconds:.3g} s against {hardest:.3g} s"
        yield Row(f"50 tails and their means on {name}, over the hardest", seconds / hardest, "x", at_most=2, note=note)
