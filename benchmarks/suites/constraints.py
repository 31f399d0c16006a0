"""Planning under a constraint: 10,000 states at horizon 100, and the small cases that should feel instant."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from harness import Row, timed

import riskmdp as rm

HORIZON = 100


def hazard_grid(side, seed=0):
    """Rich cells are often hazardous, and entering a hazard costs 1. Moves go as intended with chance 0.85."""
    random, cells = np.random.default_rng(seed), side * side
    richness = random.random(cells)
    hazardous = random.random(cells) < 0.6 * richness
    state, action, way = np.indices((cells, 4, 4)).reshape(3, -1)
    row, column = np.divmod(state, side)
    row, column = row + np.array([-1, 0, 1, 0])[way], column + np.array([0, 1, 0, -1])[way]
    following = np.clip(row, 0, side - 1) * side + np.clip(column, 0, side - 1)
    chance = np.where(action == way, 0.85, 0.05)
    return _model(state, action, following, chance, richness[following], hazardous[following], cells // 2 + side // 2)


def risky_garnet(states, seed=0):
    """Four actions with five random successors each. The more an action pays, the likelier a cost of 1."""
    random = np.random.default_rng(seed)
    state, action, _ = np.indices((states, 4, 5)).reshape(3, -1)
    chance, reward = random.dirichlet(np.ones(5), 4 * states).ravel(), random.random(4 * states).repeat(5)
    following, costly = random.integers(states, size=len(state)), random.random(len(state)) < 0.5 * reward
    return _model(state, action, following, chance, reward, costly, 0)


def uneven(states, seed=0, **settings):
    """Three actions with three random successors each, and rewards and costs that all differ."""
    random = np.random.default_rng(seed)
    state, action, _ = np.indices((states, 3, 3)).reshape(3, -1)
    boldness = random.random(3 * states).repeat(3)
    columns = {"state": state, "action": action, "next_state": random.integers(states, size=len(state))}
    columns["probability"] = random.dirichlet([2, 2, 2], 3 * states).ravel()
    columns |= {
        "reward": boldness * random.normal(1, 1, len(state)),
        "cost": boldness * random.exponential(1, len(state)),
    }
    return rm.MDP.from_table(pd.DataFrame(columns), start=0, **settings)


def halfway(mdp, measure):
    """A limit between the costs of the richest policy and of the cheapest, by simulation."""
    table = mdp.to_table()
    cheap = rm.MDP.from_table(table.assign(reward=-table.cost), start=0, discount=mdp.discount, horizon=mdp.horizon)
    runs = [rm.simulate(cheap, rm.solve(each, rm.Mean()).policy, 3000, seed=0) for each in (mdp, cheap)]
    return rm.AtMost(measure, -np.mean([measure(run.returns) for run in runs]), of="cost")


def _model(state, action, following, chance, reward, costly, start):
    columns = {"state": state, "action": action, "next_state": following, "probability": chance}
    table = pd.DataFrame(columns | {"reward": reward, "cost": 1.0 * costly})
    return rm.MDP.from_table(table, horizon=HORIZON, start=start)


LARGE = {
    "grid, entropic limit": (hazard_grid, 100, rm.AtMost(rm.Entropic(0.2), 20, of="cost")),
    "grid, CVaR limit": (hazard_grid, 100, rm.AtMost(rm.CVaR(0.1), 20, of="cost")),
    "garnet, entropic limit": (risky_garnet, 10_000, rm.AtMost(rm.Entropic(0.2), 20, of="cost")),
    "garnet, CVaR limit": (risky_garnet, 10_000, rm.AtMost(rm.CVaR(0.1), 20, of="cost")),
}


def binding(mdp, constraint):
    best = rm.solve(mdp, rm.Mean(), subject_to=[constraint])
    assert best.shadow_prices[0] > 0 and abs(best.levels[0] - constraint.limit) < 1e-3 * abs(constraint.limit)
    return best


def large(name):
    """Seconds, and the peak memory of the whole process in GB. Simulated episodes must bear the plan out."""
    build, size, constraint = LARGE[name]
    rm.solve(rm.worlds.slides(), rm.Mean(), subject_to=[rm.AtLeast(constraint.measure, 1.8, of="utility")])
    mdp, began = build(size), time.perf_counter()
    best = binding(mdp, constraint)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    returns = rm.simulate(mdp, best.policy, 4000, seed=0).returns
    assert abs(returns.mean() - best.value) < 5 * returns.std() / len(returns) ** 0.5
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


def run(bench):
    small = {
        "5 x 5 world, entropic limit": (rm.worlds.slides(), rm.AtLeast(rm.Entropic(1), 2.2, of="utility")),
        "5 x 5 world, CVaR limit": (rm.worlds.slides(), rm.AtLeast(rm.CVaR(0.2), 1.8, of="utility")),
        "discounted line, entropic limit": (rm.worlds.line(), rm.AtLeast(rm.Entropic(0.5), 4)),
        "discounted line, CVaR limit": (rm.worlds.line(), rm.AtLeast(rm.CVaR(0.1), 4.5)),
    }
    for name, case in small.items():
        yield Row(f"Constrained plan: {name}", timed(lambda case=case: binding(*case))[0], "s")
    for states, settings in ((10, {"discount": 0.9}), (1000, {"horizon": 20})):
        mdp, shape = uneven(states, seed=1, **settings), "{} {}".format(*next(iter(settings.items())))
        for measure in (rm.Entropic(0.5), rm.CVaR(0.1), rm.VaR(0.1))[: 3 if states == 10 else 2]:
            limit = halfway(mdp, measure)
            seconds, best = timed(partial(rm.solve, mdp, rm.Mean(), subject_to=[limit]), budget=0)
            assert best.shadow_prices[0] > 0 and best.levels[0] <= limit.limit
            yield Row(f"Constrained plan, costs all different: {states:,} states, {shape}, {measure!r}", seconds, "s")
    for name in LARGE:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(large, name).result()
        yield Row(f"Constrained plan, 10,000 states at horizon 100: {name}", seconds, "s", at_most=60)
        yield Row(f"Its peak memory: {name}", peak, "GB", at_most=2)
