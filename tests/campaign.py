"""Awkward small models against brute force, over every objective, horizon and constraint.

Run `python tests/campaign.py FIRST LAST` for a range of seeds. Each seed is one model.
"""

import random
import sys
from collections import Counter
from unittest import mock

import brute
import joblib
import numpy as np
import occupancy

import riskmdp as rm

UTILITIES = [rm.OCE(lambda x: min(3 * x, x / 2)), rm.OCE(lambda x: min(5 * x, 0.0))]


def awkward(rng, seed, scale):
    """On top of ties, ragged actions and unreachable states: chances of 1e-12, zero rewards and twin actions."""
    model = brute.toy(seed, rng.choice([1, 2, 2]), (1, 1, 0.9, 0.5, 0), scale=scale)
    rare, idle, twins = (rng.random() < 0.25 for _ in range(3))
    for actions in (actions for layer in model.rows for actions in layer.values()):
        for action, row in actions.items():
            row = [(s, p, 0 if idle and rng.random() < 0.7 else r, ends) for s, p, r, ends in row]
            if rare and len(row) > 1 and rng.random() < 0.5:
                row[:2] = (row[0][0], 1e-12, *row[0][2:]), (row[1][0], row[0][1] + row[1][1] - 1e-12, *row[1][2:])
            actions[action] = row
        if twins:
            actions[max(actions)] = actions[min(actions)]
    return model


def any_measure(rng, scale, tails):
    tail, aversion = rng.choice(tails), rng.choice([1e-12, 0.2, 3, 1e3, -0.5, -1e3]) / scale
    measures = [rm.Mean(), rm.CVaR(tail), rm.CVaR(tail), rm.VaR(tail % 1), rm.EVaR(tail), rm.Entropic(aversion)]
    return rng.choice([*measures, rm.MeanCVaR(tail or 0.5, rng.choice([0.01, 0.5])), rng.choice(UTILITIES)])


def unconstrained(rng, seed):
    scale = rng.choice([1, 1, 1e12, 1e-12])
    model = awkward(rng, seed, scale)
    measure, nested = any_measure(rng, scale, [0, 0.001, 0.1, 0.25, 1 / 3, 0.5, 0.9, 1]), rng.random() < 0.25
    twin, objective = brute.formula(measure), rm.Nested(measure) if nested else measure
    played = model if rng.random() < 0.5 else brute.unrolled(model)
    if (
        played.horizon is None
        and model.discount == 1
        and not nested
        and isinstance(measure, rm.VaR | rm.MeanCVaR | rm.OCE)
    ):
        played = model
    mdp, slack = played.mdp(), 1e-10 * scale
    with mock.patch("riskmdp.planning.budget.EXACT_EFFORT", rng.choice([0, 10**6])):
        best = rm.solve(mdp, objective)
    if nested:
        truth, earned = brute.nested(model, twin), brute.played(played, best.policy, model.horizon, twin)
    else:
        candidates = list(brute.every_distribution(model))
        if isinstance(measure, rm.EVaR | rm.OCE | rm.Entropic):  # their twins are too slow to try on every policy
            candidates = sorted(candidates, key=lambda atoms: measure(*zip(*atoms, strict=True)))[-2:]
        truth, earned = max(map(twin, candidates)), twin(brute.played(played, best.policy, model.horizon))
    assert brute.holds(best, truth, slack), f"{best!r} excludes {truth}"
    assert earned >= best.value - slack, f"{best!r} earns {earned}"
    if rng.random() < 0.25:
        found = rm.evaluate(mdp, best.policy, objective)
        assert brute.holds(found, earned, slack), f"{found!r} excludes {earned}"


def constrained(rng, seed):
    horizon, discount = rng.randint(1, 3), rng.choice([1, 1, 0.8])
    table = occupancy.random_table(seed, rng.randint(1, 3), on_lattice=rng.random() < 0.6)
    mdp, constraints = rm.MDP.from_table(table, horizon=horizon, discount=discount, start=0), []
    for signal in rng.sample(["reward", "utility", "wear"], rng.choice([1, 1, 2])):
        tail, kind = rng.choice([0.1, 0.5]), rng.choice([rm.AtLeast, rm.AtMost])
        measure = rng.choice([rm.Mean(), rm.CVaR(tail), rm.VaR(tail), rm.Entropic(rng.choice([1e-9, 1, -0.5]))])
        sign, usual = kind(measure, 0).sign, rm.distribution(mdp, "uniform", of=signal)
        level = sign * measure(sign * usual.outcomes, usual.probabilities)
        constraints.append(kind(measure, level + sign * rng.gauss(0.1, 0.3), of=signal))
    truth = occupancy.Tree(table, {0: 1}, horizon, discount).optimum(constraints)
    try:
        best = rm.solve(mdp, rm.Mean(), subject_to=constraints)
    except rm.Infeasible:
        assert truth is None, f"{constraints} can be met"
        return
    assert brute.holds(best, truth, 1e-6), f"{best!r} excludes {truth}"
    assert rm.distribution(mdp, best.policy).mean >= best.value - 1e-9
    for constraint in constraints:
        totals = rm.distribution(mdp, best.policy, of=constraint.of)
        level = occupancy.level(constraint, totals.outcomes, totals.probabilities)
        assert constraint.sign * (level - constraint.limit) >= -1e-9, f"{constraint} is broken: {level}"


def check(seed):
    (constrained if seed % 10 == 0 else unconstrained)(random.Random(seed), seed)


def verdicts(seeds):
    found = Counter()
    for seed in seeds:
        try:
            check(seed)
            found["right"] += 1
        except Exception as error:
            found[type(error).__name__] += 1
            print(f"Seed {seed}: {error!r}"[:400], flush=True)
    return found


if __name__ == "__main__":
    parts = np.array_split(np.arange(int(sys.argv[1]), int(sys.argv[2])), 100)
    total = sum(joblib.Parallel(-1, verbose=10)(joblib.delayed(verdicts)(part.tolist()) for part in parts), Counter())
    print(dict(total))
    sys.exit(set(total) != {"right"})
