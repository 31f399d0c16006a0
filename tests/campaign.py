"""Awkward small models against brute force, over every objective, horizon and constraint.

Run `python tests/campaign.py FIRST LAST` for a range of seeds. Each seed is one model.
"""

import math
import random
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import brute
import brute_cycles
import joblib
import numpy as np
import occupancy

import riskmdp as rm
from riskmdp.planning.episodic import Reshaped
from riskmdp.planning.plans import Unbounded

UTILITIES = [rm.OCE(lambda x: min(3 * x, x / 2)), rm.OCE(lambda x: min(5 * x, 0.0))]
TAILS = [0, 0.001, 0.1, 0.25, 1 / 3, 0.5, 0.9, 1]


def awkward(rng, model):
    """On top of ties, ragged actions and unreachable states: chances of 1e-12, zero rewards and twin actions."""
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


def any_measure(rng, scale):
    tail, aversion = rng.choice(TAILS), rng.choice([1e-12, 0.2, 3, 1e3, -0.5, -1e3]) / scale
    measures = [rm.Mean(), rm.CVaR(tail), rm.CVaR(tail), rm.VaR(tail % 1), rm.EVaR(tail), rm.Entropic(aversion)]
    return rng.choice([*measures, rm.MeanCVaR(tail or 0.5, rng.choice([0.01, 0.5])), rng.choice(UTILITIES)])


def unconstrained(rng, seed):
    scale = rng.choice([1, 1, 1e12, 1e-12])
    model = awkward(rng, brute.toy(seed, rng.choice([1, 2, 2]), (1, 1, 0.9, 0.5, 0), scale=scale))
    measure, nested = any_measure(rng, scale), rng.random() < 0.25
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


def repriced(model, price):
    """The model with each reward replaced by `price(reward, ends)`."""
    layer = {
        state: {action: [(s, p, price(r, ends), ends) for s, p, r, ends in row] for action, row in actions.items()}
        for state, actions in model.rows[0].items()
    }
    return replace(model, rows=[layer])


def solved_at_scale(rng, model, objective, scale):
    """The result, and its bounds in the model's own units."""
    if isinstance(measure := getattr(objective, "measure", objective), rm.Entropic):
        measure = rm.Entropic(measure.aversion / scale)
        objective = rm.Nested(measure) if isinstance(objective, rm.Nested) else measure
    mdp = repriced(model, lambda reward, _: scale * reward).mdp()
    # Half the time, a small model is treated as a large one would be.
    with (
        mock.patch("riskmdp.planning.budget.EXACT_EFFORT", rng.choice([0, 10**6])),
        mock.patch("riskmdp.planning.total._WARM_START_FROM", rng.choice([0, 2000])),
    ):
        best = rm.solve(mdp, objective)
    if rng.random() < 0.1 and (model.discount <= 0.5 or isinstance(objective, rm.Nested)):
        low, high = rm.evaluate(mdp, best.policy, objective).bounds
        assert low - 1e-9 * scale <= best.bounds[1] and best.value <= high + 1e-9 * scale, f"{best!r}: {low}, {high}"
    return best, best.bounds[0] / scale, best.bounds[1] / scale


def attainable(model, measure):
    """A value that some policy earns on a discounted model, and that is near the best."""
    steps = math.ceil(math.log(1e-9) / math.log(model.discount))
    if measure.neutral or getattr(measure, "tail", 1) == 0:
        return brute_cycles.nested_cvar(model, float(measure.neutral))
    if isinstance(measure, rm.Entropic):
        return brute_cycles.entropic(model, np.array([measure.aversion]), steps)[0]
    if isinstance(measure, rm.EVaR):
        aversions = np.geomspace(1e-3, 1e4, 300)
        return max(brute_cycles.entropic(model, aversions, steps) + math.log(measure.tail) / aversions)
    if isinstance(measure, rm.VaR):
        thresholds, chances = brute_cycles.least_loss(model, None)
        return thresholds[chances <= measure.tail].max()
    if isinstance(measure, rm.OCE):
        slopes = measure.utility(1), -measure.utility(-1)
    else:
        weight = getattr(measure, "weight", 1)
        slopes = 1 - weight, 1 - weight + weight / measure.tail
    return max(np.subtract(*brute_cycles.least_loss(model, slopes)))


def discounted(rng, seed):
    """With cycles. No policy may beat the upper bound, and the one returned must earn the lower."""
    scale, nested = rng.choice([1, 1, 2.0**40, 2.0**-40]), rng.random() < 0.3
    discounts = (0.25, 0.5, 0.9, 0.999) if nested else (0.1, 0.25, 0.25, 0.5, 0.5, 0.8)
    model = awkward(rng, brute.toy(seed, None, discounts, ending=rng.choice([0, 0.15, 0.5])))
    twin = brute.formula(measure := any_measure(rng, 1))
    best, low, high = solved_at_scale(rng, model, rm.Nested(measure) if nested else measure, scale)
    if nested:
        truth, earned = (brute_cycles.from_residual(model, twin, best, scale, own) for own in (False, True))
        truth, earned = truth[0], earned[1]
    else:
        truth, atoms = attainable(model, measure), brute_cycles.hopeful(model, best.policy, scale)
        earned = measure(*zip(*atoms, strict=True))
    assert truth <= high + 1e-9, f"{best!r} is beaten by {scale * truth}"
    assert earned >= low - 1e-9, f"{best!r} earns at most {scale * earned}"


def usual_length(model):
    with suppress(Unbounded):
        return Reshaped(model.mdp().process).process.duration
    return 0


def undiscounted(rng, seed):
    """With cycles, whole rewards, and loops that are free, that cost, or that pay either way."""
    model = brute.toy(seed, None, (1,), ending=rng.choice([0.15, 0.5]))
    on_loops = rng.choice([lambda r: r, lambda r: -abs(r), lambda r: min(r, 0), lambda r: r * (abs(r) == 1)])
    model = repriced(model, lambda reward, ends: round(reward) if ends else on_loops(round(reward)))
    scale, tail, nested = rng.choice([1, 1, 2.0**40, 2.0**-40]), rng.choice(TAILS[1:]), rng.random() < 0.5
    tail = rng.choice([0, tail, tail, tail]) if nested else tail
    nested = nested or usual_length(model) > 300  # which would take from seconds to hours
    # The mean decides whether CVaR of the whole return is finite.
    truth = brute_cycles.nested_cvar(model, tail if nested else 1)
    try:
        best, low, high = solved_at_scale(rng, model, rm.Nested(rm.CVaR(tail)) if nested else rm.CVaR(tail), scale)
    except rm.NotFinite as refusal:
        unsure = math.isnan(refusal.value) or abs(truth) > 1e30  # gains and losses may both be infinite
        assert refusal.value * truth > 1e30 or (brute_cycles.can_swing(model) and unsure), refusal
        return
    if nested or tail == 1:
        earned = brute_cycles.nested_cvar(model, tail, {state: best.policy[state] for state in model.rows[0]})
    else:
        budgets, shortfalls = brute_cycles.least_total_shortfall(model)
        truth, atoms = max(budgets - shortfalls / tail), brute_cycles.totals(model, best.policy, scale)
        earned = brute.cvar(atoms, tail) if atoms else high
    assert truth <= high + 1e-6 / (tail or 1), f"{best!r} is beaten by {scale * truth}"
    assert earned >= low - 1e-7 / (tail or 1), f"{best!r} earns {scale * earned}"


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
    kinds = {0: constrained, 3: discounted, 6: undiscounted, 7: discounted}
    kinds.get(seed % 10, unconstrained)(random.Random(seed), seed)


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
