"""Every kind of constraint and objective on models with cycles, against the program over histories.

Run `python tests/test_constraints_campaign.py FIRST LAST` for a range of seeds. Each seed is one model. Half
are made to round their totals, which with two totals can take a minute, or leave the gap "open".
"""

import random
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import occupancy
import pytest

import riskmdp as rm
from riskmdp.planning.constrained import quick, scoring
from riskmdp.planning.constrained.resolution import Resolution

KINKED = rm.OCE(lambda x: min(3 * x, x / 2))
# By discount: the steps of the tree of histories, and those after which a return is as good as over.
STEPS = {0.05: (3, 6), 0.15: (4, 9), 0.3: (5, 12), 0.6: (5, 24)}


def any_measure(rng):
    tail, aversion = rng.choice([0.05, 0.25, 0.5]), rng.choice([1e-9, 0.5, 3, -1])
    usual = [rm.Mean(), rm.CVaR(tail), rm.VaR(tail), rm.Entropic(aversion)]
    return rng.choice([*usual, *usual, rm.MeanCVaR(tail, 0.5), KINKED, rm.CVaR(0)])


def awkward_table(rng, seed):
    table = occupancy.random_table(seed, rng.randint(1, 3), on_lattice=rng.random() < 0.4, ends=rng.random() < 0.6)
    if rng.random() < 0.25:
        table["wear"] = 1.0 * (table.wear > 1)
    if rng.random() < 0.25:
        table["probability"] = 0.5
    if rng.random() < 0.15:
        table.loc[:1, "probability"] = 1e-12, 1 - 1e-12
    return table.rename(columns={"reward": "cost"}) if rng.random() < 0.25 else table


def reached(mdp, policy, constraints):
    """Each constraint's level as a reward, and its distribution."""
    atoms = quick.score(mdp, policy, constraints).atoms
    return [
        (c.sign * occupancy.level(c, *each), c.sign * each[0], each[1])
        for c, each in zip(constraints, atoms, strict=True)
    ]


def borne_out(mdp, policy, constraints, claims, slack):
    """As `reached`. The score merges near histories, which can understate a level, so it gets a second, closer look."""
    tails = [isinstance(c.measure, rm.VaR) and c.measure.tail for c in constraints]
    eased = [replace(c, measure=rm.VaR(tail + 1e-8)) if tail else c for c, tail in zip(constraints, tails, strict=True)]
    for histories in (20_000, 1_000_000):
        with mock.patch.object(scoring, "_MOST_HISTORIES", histories):
            found = reached(mdp, policy, eased)
        if all(level >= c.sign * claim - slack for c, claim, (level, *_) in zip(eased, claims, found, strict=True)):
            return found
    raise AssertionError(f"{constraints} reach {[level for level, *_ in found]}, not {claims}")


def thresholds(constraint, totals, chances):
    """Those that suit a distribution."""
    order, tail = np.argsort(totals), getattr(constraint.measure, "tail", 0.2)
    shares = np.array([0.3, 0.999, 1.001, 1.9]) * tail
    return np.unique(totals[order][np.searchsorted(np.cumsum(chances[order]), shares)])


def check(seed):
    rng = random.Random(seed)
    table, endless = awkward_table(rng, seed), rng.random() < 0.7
    discount = rng.choice(list(STEPS) if endless else [1, 0.5])
    depth, steps = STEPS[discount] if endless else [rng.randint(2, 4)] * 2
    start = {0: 1.0} if rng.random() < 0.7 or not table.state.max() else {0: 0.5, 1: 0.5}
    mdp, cut = (
        rm.MDP.from_table(table, discount=discount, horizon=h, start=start) for h in (None if endless else steps, steps)
    )
    tree = occupancy.Tree(table, start, depth, discount)
    slack = 1e-8 + endless * (1e-3 if discount > 0.3 else 8 * discount**steps)

    objective = any_measure(rng) if rng.random() < 0.25 else rm.Mean()
    aim = (rm.AtLeast if mdp.sign > 0 else rm.AtMost)(objective, 0)
    signals = rng.choices([None, "utility", "wear"], k=rng.choice([1, 1, 2]))
    constraints = [rng.choice([rm.AtLeast, rm.AtMost])(any_measure(rng), 0, signal) for signal in signals]
    usual = reached(cut, rm.evaluate(mdp, "uniform", rm.Mean()).policy, constraints)
    constraints = [
        replace(c, limit=c.sign * (level + rng.gauss(0.1, 0.25)))
        for c, (level, *_) in zip(constraints, usual, strict=True)
    ]
    options = {"deterministic": rng.random() < 0.3, "tolerance": rng.choice([None, 0.02])}
    rounded = mock.patch.object(Resolution, "listed", lambda _: None) if rng.random() < 0.5 else nullcontext()
    try:
        with rounded:
            best = rm.solve(mdp, objective, subject_to=constraints, **options)
    except rm.Infeasible:
        tried = [
            np.append(thresholds(c, *atoms), c.sign * c.limit + 0.05)
            for c, (_, *atoms) in zip(constraints, usual, strict=True)
        ]
        assert not tree.surely_meets(constraints, endless, tried), f"{constraints} can be met"
        return "infeasible"
    except rm.NotConverged as error:
        if (best := error.result) is None:
            return "undecided"
        verdict = "no deterministic" if "deterministic" in str(error) else "open"
    else:
        verdict = "right"
        assert not options["deterministic"] or len(getattr(best.policy.memory, "chances", [1])) == 1

    found = borne_out(cut, best.policy, every := [aim, *constraints], (best.value, *best.levels), slack)
    assert all(c.sign * (level - c.limit) >= 0 for c, level in zip(constraints, best.levels, strict=True))
    beyond = replace(aim, limit=best.bounds[mdp.sign > 0])
    tried = [thresholds(c, *atoms) for c, (_, *atoms) in zip(every, found, strict=True)]
    assert not tree.surely_meets([beyond, *constraints], endless, tried), f"{best!r} excludes the optimum"
    return verdict


@pytest.mark.parametrize("seed", [*range(17, 31), 207, 690])
def test_a_slice_of_the_campaign(seed):
    assert check(seed) in ("right", "infeasible")


if __name__ == "__main__":
    verdicts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            verdict = check(seed)
        except AssertionError as error:
            verdict = "wrong"
            print(f"Seed {seed}: {error}", flush=True)
        verdicts[verdict] += 1
    print(dict(verdicts))
    sys.exit("wrong" in verdicts)
