"""Discounted means alone, for which stationary plans are enough."""

from collections.abc import Sequence

import numpy as np

from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.model.process import Process
from riskmdp.planning import nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained.columns import Column, Model, Question
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.policies.policy import Policy
from riskmdp.policies.totals import Totals, pieces

_DIGITS = 1e-10


class Stationary(Model):
    def __init__(self, process: Process, criteria: Sequence[Criterion]) -> None:
        self.process, self.gains = process, np.stack([each.gains for each in criteria])
        self.sizes = np.array([each.grain for each in criteria])
        self.work = 300.0 * process.outcomes_per_step
        self.first_row, self.counts = process.graph.first_row[:-1], np.diff(process.graph.first_row)
        self._last: tuple[Question, np.ndarray, float] | None = None

    def best(self, question: Question) -> tuple[np.ndarray, float]:
        if self._last is None or self._last[0] != question:
            prices = question.linear_prices
            wanted = Tolerance(None, _DIGITS, self.sizes[0] * prices[0] or float(prices @ self.sizes))
            found = nested.solve(self.process.paying(prices @ self.gains), Mean(), wanted)
            self._last = question, np.maximum(found.choice - self.first_row, 0), found.high + question.constant
        return self._last[1:]

    def bound(self, question: Question) -> float:
        return self.best(question)[1]

    def column(self, table: np.ndarray, question: Question | None = None) -> Column:
        rows = (self.first_row + table)[self.counts > 0]
        following, (_, outcomes) = self.process.keeping(rows), ragged.members(self.process.graph.first_outcome, rows)
        found = [
            nested.solve(following.paying(gains[outcomes]), Mean(), Tolerance(None, _DIGITS, size))
            for gains, size in zip(self.gains, self.sizes, strict=True)
        ]
        low, high = np.array([(each.low, each.high) for each in found]).T
        return Column(table, question, (low + high) / 2, high - low, [np.zeros(0)] * len(found))

    def alternatives(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(table)), self.counts

    def policy(self, mdp: MDP, tables: Sequence[np.ndarray], chances: np.ndarray) -> Policy:
        rows = np.where(self.counts > 0, self.first_row + np.stack(tables), -1)
        rules = pieces(np.append(mdp.row_action, -1)[rows.T])
        memory = Totals.of([], [], chances) if len(tables) > 1 else None
        return Policy(mdp.state_labels, mdp.action_labels, rules, None, memory, mdp.sign, made_for=mdp.fingerprint)
