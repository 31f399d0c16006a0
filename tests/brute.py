"""Small random models, and slow answers for them that share no code with riskmdp."""

import copy
import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from functools import cache

import pandas as pd

import riskmdp as rm


@dataclass
class Toy:
    """`rows[step][state][action]` lists (next state, probability, reward, terminal); one step serves for all."""

    rows: list
    start: dict
    discount: float
    horizon: int | None

    def choices(self, step, state):
        return self.rows[step if len(self.rows) > 1 else 0][state]

    def table(self):
        records = [
            (step, state, action, *outcome)
            for step, layer in enumerate(self.rows)
            for state, actions in layer.items()
            for action, outcomes in actions.items()
            for outcome in outcomes
        ]
        names = ["step", "state", "action", "next_state", "probability", "reward", "terminal"]
        frame = pd.DataFrame(records, columns=names).sample(frac=1, random_state=0)
        return frame if len(self.rows) > 1 else frame.drop(columns="step")

    def mdp(self):
        return rm.MDP.from_table(self.table(), discount=self.discount, horizon=self.horizon, start=self.start)


def toy(seed, horizon, discounts=(1, 0.9, 0.5, 0), ending=0.15, scale=1.0):
    """Ragged actions, ties, repeated next states, terminal outcomes, and sometimes a random start."""
    rng = random.Random(seed)
    states = [f"s{i}" for i in range(rng.randint(1, 4))]
    lattice = rng.random() < 0.5

    def chances(count):
        weights = [rng.randint(1, 3) if lattice else rng.random() ** 3 + 1e-3 for _ in range(count)]
        return [weight / sum(weights) for weight in weights]

    def outcomes():
        return [
            (rng.choice(states), p, scale * (rng.randint(-3, 3) if lattice else rng.gauss(0, 2)), rng.random() < ending)
            for p in chances(rng.randint(1, 3))
        ]

    layers = horizon if horizon and rng.random() < 0.3 else 1
    rows = [{s: {a: outcomes() for a in rng.sample("abc", rng.randint(1, 3))} for s in states} for _ in range(layers)]
    starts = rng.sample(states, rng.randint(1, min(2, len(states))))
    return Toy(rows, dict(zip(starts, chances(len(starts)), strict=True)), rng.choice(discounts), horizon)


def soon_over(seed, discount, going_on):
    """A toy with no horizon, whose every step goes on with just this chance."""
    model, shares = toy(seed, None, (discount,), ending=0), ((going_on, False), (1 - going_on, True))
    for actions in model.rows[0].values():
        for action, row in actions.items():
            actions[action] = [(s, p * share, r, ends) for s, p, r, _ in row for share, ends in shares]
    return model


def cvar(atoms, tail):
    """Of (value, probability) pairs, by filling the tail from the worst."""
    if tail == 0:
        return min(value for value, _ in atoms)
    left, total = tail, 0.0
    for value, chance in sorted(atoms):
        total += min(chance, left) * value
        left -= min(chance, left)
    return total / tail


def mean(atoms):
    return sum(value * chance for value, chance in atoms)


def var(atoms, tail):
    return max(t for t, _ in atoms if sum(p for value, p in atoms if value < t - 1e-13 * abs(t)) <= tail * (1 + 5e-14))


def entropic(atoms, aversion):
    """In 60 digits, so that it needs no care."""
    with localcontext(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN):
        a, worst = Decimal(aversion), Decimal((min if aversion > 0 else max)(atoms)[0])
        total = sum(Decimal(p) * (-a * (Decimal(value) - worst)).exp() for value, p in atoms)
        return float(worst - (total / sum(Decimal(p) for _, p in atoms)).ln() / a)


def peak(function, low, high):
    """Of a function with one peak, by thirds."""
    for _ in range(90):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (left, high) if function(left) < function(right) else (low, right)
    return function(low)


def evar(atoms, tail):
    worst, spread = min(atoms)[0], max(atoms)[0] - min(atoms)[0]

    def bound(exponent):
        z = spread * math.exp(exponent)
        return worst - z * math.log(sum(p * math.exp((worst - value) / z) for value, p in atoms) / tail)

    return worst if tail == 0 or spread == 0 else mean(atoms) if tail == 1 else max(worst, peak(bound, -35, 8))


def oce(atoms, utility):
    return peak(lambda t: t + sum(p * utility(value - t) for value, p in atoms), min(atoms)[0], max(atoms)[0])


def formula(measure):
    """The slow twin of one of riskmdp's measures, as a function of atoms."""
    twins = {
        rm.Mean: mean,
        rm.CVaR: cvar,
        rm.VaR: var,
        rm.EVaR: evar,
        rm.Entropic: entropic,
        rm.OCE: oce,
        rm.MeanCVaR: lambda atoms, tail, weight: weight * cvar(atoms, tail) + (1 - weight) * mean(atoms),
    }
    return lambda atoms: twins[type(measure)](atoms, *(getattr(measure, field.name) for field in fields(measure)))


def unrolled(model):
    """The same episodes as a model with no horizon, whose states count the steps."""
    last = model.horizon - 1
    layer = {
        (step, state): {
            action: [((min(step + 1, last), s), p, r, ends or step == last) for s, p, r, ends in row]
            for action, row in model.choices(step, state).items()
        }
        for step in range(model.horizon)
        for state in model.rows[0]
    }
    return Toy([layer], {(0, s): p for s, p in model.start.items()}, model.discount, None)


def best_cvar(model, tail, steps=None):
    """The best threshold is one of the possible returns; for each, search the tree of histories."""
    steps = steps or model.horizon

    @cache
    def returns(step, state):
        if step == steps:
            return {0.0}
        return {
            reward + model.discount * rest
            for outcomes in model.choices(step, state).values()
            for following, _, reward, ends in outcomes
            for rest in ({0.0} if ends else returns(step + 1, following))
        }

    def shortfall(step, state, needed):
        if step == steps or state is None:
            return max(needed, 0)
        return min(
            sum(
                p * shortfall(step + 1, None if ends else s, needed - model.discount**step * r) for s, p, r, ends in row
            )
            for row in model.choices(step, state).values()
        )

    if tail == 0:
        return nested(model, lambda atoms: cvar(atoms, 0), steps)
    thresholds = set().union(*(returns(0, state) for state in model.start))
    return max(t - sum(p * shortfall(0, state, t) for state, p in model.start.items()) / tail for t in thresholds)


def every_distribution(model):
    """The return's distribution under each deterministic policy that may use the whole history."""

    def mixtures(parts):
        for picked in itertools.product(*(options for _, _, options in parts)):
            yield [
                (reward + discount * value, p * chance)
                for (p, (reward, discount), _), atoms in zip(parts, picked, strict=True)
                for value, chance in atoms
            ]

    def onward(step, state):
        if step == model.horizon or state is None:
            return [[(0.0, 1.0)]]
        return [
            atoms
            for row in model.choices(step, state).values()
            for atoms in mixtures([(p, (r, model.discount), onward(step + 1, None if e else s)) for s, p, r, e in row])
        ]

    return mixtures([(p, (0, 1), onward(0, state)) for state, p in model.start.items()])


def nested(model, measure, steps=None, policy=None):
    """Plain value iteration; `policy` is {state: {action: probability}}."""
    values = defaultdict(float)
    for step in reversed(range(steps or model.horizon)):

        def atoms(row, weight=1.0, later=values):
            return [(r + (0 if ends else model.discount * later[s]), weight * p) for s, p, r, ends in row]

        values = {
            state: measure([atom for a, w in policy[state].items() for atom in atoms(model.choices(step, state)[a], w)])
            if policy
            else max(measure(atoms(row)) for row in model.choices(step, state).values())
            for state in model.rows[0]
        }
    return measure([(values[state], p) for state, p in model.start.items()])


def played(model, policy, steps=None, measure=None):
    """Drive an agent down every history: the (return, probability) pairs, or their nested `measure`."""
    steps = steps or model.horizon

    def combined(parts):
        if measure:
            return measure([(reward + discount * value, p) for p, reward, discount, value in parts])
        return [(reward + discount * v, p * q) for p, reward, discount, atoms in parts for v, q in atoms]

    def onward(agent, action, step, state):
        parts = []
        for following, p, reward, ends in model.choices(step, state)[action]:
            rest = 0.0 if measure else [(0.0, 1.0)]
            if not ends and step + 1 < steps:
                branch = copy.copy(agent)
                rest = onward(branch, branch.step(reward, following), step + 1, following)
            parts.append((p, reward, model.discount, rest))
        return combined(parts)

    agents = {state: policy.agent(seed=0) for state in model.start}
    return combined([(p, 0, 1, onward(agents[s], agents[s].start(s), 0, s)) for s, p in model.start.items()])


def solved_as_with_a_horizon(model, objective, horizon):
    """The result with no horizon, having checked that its bounds meet those under this one."""
    best = rm.solve(model.mdp(), objective)
    low, high = rm.solve(replace(model, horizon=horizon).mdp(), objective).bounds
    assert low - 1e-8 <= best.bounds[1], (low, best)
    assert best.value <= high + 1e-8, (best, high)
    return best


def holds(result, truth, slack=1e-11):
    low, high = result.bounds
    return low - slack <= truth <= high + slack
