"""Slow answers for risk levels and replay on toy models, which share no code with riskmdp.

A place is (step, state); the step is always 0 without a horizon. A policy maps (place, level) to a list of actions.
"""

import itertools
from collections import defaultdict

import numpy as np


def places(model, states=None):
    return [(step, state) for step in range(model.horizon or 1) for state in states or model.rows[0]]


def pooled(model, place, actions):
    """{(next place or None, reward): probability} when the actions are equally likely."""
    step, chances = place[0] + bool(model.horizon), defaultdict(float)
    for action in actions:
        for state, p, reward, ends in model.choices(*place)[action]:
            chances[None if ends or step == model.horizon else (step, state), reward] += p / len(actions)
    return chances


def by_vertices(curves, chances, levels):
    """Equation 13 at each level: try every choice of next levels with at most one off the grid."""
    levels, curves, chances = np.array(levels), np.array(curves), np.array(chances)
    sums, best = curves * levels, np.full(len(levels), np.inf)
    for free in range(len(chances)):
        others = np.delete(np.arange(len(chances)), free)
        picks = np.array(list(itertools.product(range(len(levels)), repeat=len(others))), int)
        left = (levels[:, None] - levels[picks] @ chances[others]) / chances[free]
        total = sums[others, picks] @ chances[others] + chances[free] * np.interp(left, levels, sums[free])
        best = np.minimum(best, np.where((left > -1e-12) & (left < 1 + 1e-12), total, np.inf).min(axis=1))
    return np.append(curves[:, 0].min(), best[1:] / levels[1:])


def by_measure(measure):
    return lambda curves, chances, levels: np.array([measure([curve[0] for curve in curves], list(chances))])


class Recursion:
    def __init__(self, model, levels, combine=by_vertices):
        self.model, self.levels, self.combine = model, levels, combine

    def backup(self, values, place, actions):
        chances, nothing = pooled(self.model, place, actions), np.zeros(len(self.levels))
        curves = [reward + self.model.discount * values.get(following, nothing) for following, reward in chances]
        return self.combine(curves, list(chances.values()), self.levels)

    def scores(self, values, place):
        return {action: self.backup(values, place, [action]) for action in self.model.choices(*place)}

    def start(self, values):
        start = self.model.start
        return self.combine([values[0, state] for state in start], list(start.values()), self.levels)

    def solve(self, rule, guess=None):
        values = dict(guess or {})
        for _ in range(1000):
            before = dict(values)
            for place in reversed(places(self.model)):
                values[place] = rule(values, place)
            if self.model.horizon or (before and max(abs(values[p] - before[p]).max() for p in values) < 1e-12):
                return values
        raise AssertionError("no convergence")

    def best(self):
        return self.solve(lambda values, place: np.max(list(self.scores(values, place).values()), axis=0))

    def following(self, policy, guess=None):
        def rule(values, place):
            taken = [tuple(policy[place, j]) for j in range(len(self.levels))]
            curves = {actions: self.backup(values, place, actions) for actions in set(taken)}
            return np.array([curves[actions][j] for j, actions in enumerate(taken)])

        return self.solve(rule, guess)


class Replayer:
    """Tries every update in full."""

    def __init__(self, recursion, column, states):
        self.recursion, self.column, model = recursion, column, recursion.model
        self.nodes = list(itertools.product(places(model, states), range(len(recursion.levels))))
        self.policy = {(place, j): sorted(model.choices(*place)) for place, j in self.nodes}
        self.beliefs = {}
        for place in places(model):
            paid = sum(p * reward for (_, reward), p in pooled(model, place, self.policy[place, 0]).items())
            self.beliefs[place] = np.full(len(recursion.levels), paid)
        self.truth = recursion.following(self.policy)

    def tried(self, node):
        scores = {action: curve[node[1]] for action, curve in self.recursion.scores(self.beliefs, node[0]).items()}
        belief = max(scores.values())
        policy = self.policy | {node: sorted(action for action in scores if scores[action] > belief - 1e-11)}
        truth = self.truth if policy == self.policy else self.recursion.following(policy, self.truth)
        change = abs(belief - self.beliefs[node[0]][node[1]])
        merits = self.recursion.start(truth)[self.column], sum(curve.sum() for curve in truth.values()), change
        return merits, belief, policy, truth

    def choose(self):
        merits, left = {node: self.tried(node)[0] for node in self.nodes}, self.nodes
        for rank in range(3):
            best = max(merits[node][rank] for node in left)
            left = [node for node in left if merits[node][rank] > best - 2e-9]
        return left[-1]

    def update(self, node):
        merits, self.beliefs[node[0]][node[1]], self.policy, self.truth = self.tried(node)
        return merits[0]


def from_grid(mdp):
    """A built-in world as a toy."""
    from brute import Toy

    rows = defaultdict(lambda: defaultdict(list))
    for row in mdp.to_table().itertuples():
        rows[row.state][row.action].append((row.next_state, row.probability, row.reward, row.terminal))
    return Toy([rows], mdp.start, mdp.discount, mdp.horizon)


def narrow(model, most):
    """Whether no state has more than this many distinct outcomes, so that the vertices can be listed."""
    return all(len(pooled(model, place, list(model.choices(*place)))) <= most for place in places(model))
