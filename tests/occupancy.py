"""Constrained optima from a linear program over every history, which shares no code with the planner.

A model is a table of outcomes. A constraint is as the user writes it.
"""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import riskmdp as rm


def random_table(seed, states=3, on_lattice=True, steps=None, ends=True):
    """Ragged actions, outcomes that share a next state, a reward and two further signals."""
    random, rows = np.random.default_rng(seed), []
    for step, state in itertools.product(range(steps or 1), range(states)):
        for action in range(2 if state == 0 else random.integers(1, 4)):
            for chance in random.dirichlet([2, 2]):
                signals = random.normal(0.5, 1, 3)
                signals = np.round(4 * signals) / 4 if on_lattice else signals
                ended = ends and random.random() < 0.1
                rows.append((step, state, action, random.integers(states), chance, *signals, ended))
    names = ["step", "state", "action", "next_state", "probability", "reward", "utility", "wear", "terminal"]
    return pd.DataFrame(rows, columns=names).drop(columns=[] if steps else ["step"])


def level(constraint, totals, chances):
    """The constraint's measure of a distribution, in the user's units."""
    return constraint.sign * constraint.measure(constraint.sign * np.asarray(totals), chances)


class Tree:
    """A variable for each history and action: the chance that the policy's own choices lead there."""

    def __init__(self, table, start, horizon, discount=1.0):
        self.signals = [name for name in ("reward", "cost", "utility", "wear") if name in table]
        self.sign = -1 if self.signals[0] == "cost" else 1
        self.reach = {name: discount**horizon * table[name].abs().max() / (1 - discount or 1) for name in self.signals}
        self.links, self.roots, leaves, self.size = [], [], [], 0
        by_node = {}
        for row in table.to_dict("records"):
            by_node.setdefault((row.get("step"), row["state"]), {}).setdefault(row["action"], []).append(row)

        def grow(parent, step, state, chance, totals):
            node = len(self.roots)
            self.roots.append(parent is None)
            self.links += [] if parent is None else [(node, parent, -1)]
            for outcomes in by_node[step if "step" in table else None, state].values():
                choice, self.size = self.size, self.size + 1
                self.links.append((node, choice, 1))
                for row in outcomes:
                    later = totals + discount**step * np.array([row[name] for name in self.signals])
                    if row["terminal"] or step + 1 == horizon:
                        leaves.append((choice, chance * row["probability"], not row["terminal"], *later))
                    else:
                        grow(choice, step + 1, row["next_state"], chance * row["probability"], later)

        for state, chance in start.items():
            grow(None, 0, state, chance, np.zeros(len(self.signals)))
        choice, self.chance, self.cut, *totals = np.array(leaves).T
        self.choice, self.totals = choice.astype(int), dict(zip(self.signals, totals, strict=True))
        node, variable, entry = np.array(self.links).T
        self.flow = sparse.csr_array((entry, (node, variable)))

    def mean(self, payoff):
        return np.bincount(self.choice, self.chance * payoff, self.size)

    def rows(self, measure, gains, limit, thresholds=None):
        """Linear functions of the variables; the constraint holds if any one of them is at least 0."""
        if isinstance(measure, rm.Mean):
            return [self.mean(gains - limit)]
        if isinstance(measure, rm.Entropic):
            return [self.mean(np.expm1(-measure.aversion * (gains - limit)) / -measure.aversion)]
        if isinstance(measure, rm.VaR):
            return [self.mean(measure.tail - (gains < limit - 1e-10))]
        weight, thresholds = (
            getattr(measure, "weight", 1),
            np.unique(gains.round(11)) if thresholds is None else thresholds,
        )
        if isinstance(measure, rm.OCE):
            return [self.mean(t + np.vectorize(measure.utility)(gains - t) - limit) for t in thresholds]
        if measure.tail == 0:
            return [-np.bincount(self.choice, gains < limit - 1e-10, self.size)]  # however rare they are
        return [
            self.mean(weight * (t - np.maximum(t - gains, 0) / measure.tail) + (1 - weight) * gains - limit)
            for t in thresholds
            if t >= limit - 1e-9 or weight < 1 or not limit
        ]

    def surely_meets(self, constraints, endless, thresholds):
        """Whether a policy meets them all with room to spare, at some of the thresholds, however an episode goes on."""
        options = []
        for c, tried in zip(constraints, thresholds, strict=True):
            name = c.of or self.signals[0]
            gains = c.sign * self.totals[name] - endless * self.cut * self.reach[name]
            rows = self.rows(c.measure, gains, c.sign * c.limit + 1e-5, tried)
            options.append([row / (np.abs(row).max() or 1) for row in rows])
        return any(
            linprog(np.zeros(self.size), -1e3 * np.array(rows), np.zeros(len(rows)), self.flow, self.roots).success
            for rows in itertools.product(*options)
        )

    def optimum(self, constraints, objective=None, whole=False):
        """None if the constraints cannot be met. With `whole`, over deterministic policies."""
        own = self.sign * self.totals[self.signals[0]]
        options = [
            self.rows(c.measure, c.sign * self.totals[c.of or self.signals[0]], c.sign * c.limit) for c in constraints
        ]
        best = -np.inf
        for aim, *rows in itertools.product(self.rows(objective or rm.Mean(), own, 0.0), *options):
            found = linprog(-aim, -np.array(rows), np.zeros(len(rows)), self.flow, self.roots, integrality=int(whole))
            best = max(best, -found.fun) if found.success else best
        if isinstance(objective, rm.Entropic) and best > -np.inf:
            best = np.log1p(-objective.aversion * best) / -objective.aversion
        return None if best == -np.inf else self.sign * best


def discounted_optimum(table, start, discount, constraints):
    """The usual occupancy program, for limits on means. Returns the optimum and the shadow prices."""
    pair = table.groupby(["state", "action"]).ngroup().to_numpy()
    flow = np.zeros((table.state.max() + 1, pair.max() + 1))
    np.add.at(flow, (table.state, pair), table.probability)
    np.add.at(flow, (table.next_state, pair), -discount * table.probability * ~table.terminal)
    rows = [-c.sign * np.bincount(pair, table.probability * table[c.of]) for c in constraints]
    begins = [start.get(state, 0) for state in range(len(flow))]
    reward = np.bincount(pair, table.probability * table.reward)
    found = linprog(-reward, rows, [-c.sign * c.limit for c in constraints], flow, begins)
    return (-found.fun, -found.ineqlin.marginals) if found.success else (None, None)
