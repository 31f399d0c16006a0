"""Column generation at fixed payoffs: mix the plans so far, and ask the model for a better one at the mix's prices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskmdp.measures.oce import OCE
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained import mixing
from riskmdp.planning.constrained.columns import Column, Model, Question
from riskmdp.planning.constrained.criteria import Criterion, Terms
from riskmdp.planning.constrained.mixing import Mix

Payoffs = tuple[Terms, ...]
"""One for each criterion."""

MOST_ROUNDS = 200
_MOST_REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class Plan:
    """A mixture of columns, and the question at whose prices and thresholds it is best."""

    model: Model
    columns: Sequence[Column]
    weights: np.ndarray
    value: float
    """The mean payoff of the objective."""
    question: Question
    shadow_prices: tuple[float, ...]

    @property
    def hints(self) -> list[Question]:
        """The questions that gave its columns, from which a like problem can begin."""
        asked = dict.fromkeys(column.question or self.question for column in self.columns)
        return [question._replace(terms=self.question.terms) for question in asked]

    def chances(self, criterion: int) -> np.ndarray:
        return self.weights @ np.stack([column.chances[criterion] for column in self.columns])

    def level(self, criterion: int) -> float:
        """What the plan is sure to reach."""
        measured = self.question.criteria[criterion]
        if measured.linear:
            return float(self.weights @ [column.means[criterion] for column in self.columns])
        totals, chances = self.model.totals(criterion), self.chances(criterion)
        level = measured.level(totals, chances)
        if isinstance(measured.measure, OCE):  # whose own search for a threshold may end a little short of the plan's
            return max(level, measured.limit + float(chances @ measured.payoff(totals, self.question.terms[criterion])))
        return level


class Generation:
    """For the criterion `chosen[0]`, subject to the other chosen ones. New columns are added to `pool`."""

    def __init__(
        self,
        model: Model,
        criteria: Sequence[Criterion],
        chosen: list[int],
        tolerance: Tolerance,
        pool: list[Column],
        coarseness: float = 0.0,
    ) -> None:
        self.model, self.criteria, self.chosen = model, tuple(criteria), chosen
        self.tolerance, self.pool = tolerance, pool
        self.coarseness = coarseness
        """A gap that the model is expected to leave, if that is wider than the tolerance."""
        self._scales = np.array([criteria[index].scale for index in chosen])
        self._forgiven = np.array([criteria[index].forgiven for index in chosen])
        self._scored: dict[tuple[int, Terms], tuple[np.ndarray, list[tuple[float, float]]]] = {}
        self._converged: tuple[Payoffs, int, float] | None = None
        self._mixed: dict[tuple[Payoffs, int], Mix] = {}

    def mix(self, payoffs: Payoffs) -> Mix:
        if (key := (payoffs, len(self.pool))) not in self._mixed:
            scored = np.array([self._scores(index, payoffs[index]) for index in self.chosen])
            self._mixed[key] = mixing.mix(scored[:, :, 0], scored[:, :, 1], self._scales, self._forgiven)
        return self._mixed[key]

    def question(self, prices: np.ndarray, payoffs: Payoffs) -> Question:
        every = np.zeros(len(self.criteria))
        every[self.chosen] = prices
        return Question(self.criteria, tuple(every.tolist()), payoffs)

    def plan(self, payoffs: Payoffs) -> Plan:
        mix = self.mix(payoffs)
        used = np.flatnonzero(mix.weights)
        columns = [self.pool[position] for position in used]
        question = self.question(mix.prices, payoffs)
        return Plan(self.model, columns, mix.weights[used], mix.value, question, question.prices)

    def add(self, question: Question) -> None:
        self.pool.append(self.model.column(self.model.best(question)[0], question))

    def extended(self, payoffs: Payoffs) -> bool:
        """Add the best column at the mix's prices, and say whether it is of use."""
        mix = self.mix(payoffs)
        question = self.question(mix.prices, payoffs)
        allowed = max(self.tolerance.allowed(mix.value, mix.value), self.coarseness)
        small = allowed / 8 if mix.feasible else (1e-6 if self.model.exact else 1e-3) * abs(mix.held)
        needed = mix.held + max(small, 2 * mix.noise)
        if self.model.exact and self.model.best(question)[1] <= needed:
            return False
        self.add(question)
        scores = [float(self._scores(index, payoffs[index])[-1][0]) for index in self.chosen]
        return sum(price * score for price, score in zip(mix.prices.tolist(), scores, strict=True)) > needed

    def converged(self, payoffs: Payoffs) -> Plan:
        for _ in range(MOST_ROUNDS):
            if self._converged == (payoffs, len(self.pool), self.coarseness) or not self.extended(payoffs):
                break
        self._converged = payoffs, len(self.pool), self.coarseness
        return self.plan(payoffs)

    def _scores(self, index: int, terms: Terms) -> list[tuple[float, float]]:
        """Each column's mean payoff and its noise."""
        criterion = self.criteria[index]
        if (index, terms) not in self._scored:
            if len(self._scored) > _MOST_REMEMBERED:
                del self._scored[next(iter(self._scored))]
            payoff = np.zeros(0) if criterion.linear else criterion.payoff(self.model.totals(index), terms)
            self._scored[index, terms] = np.stack([payoff, np.abs(payoff)]), []
        payoffs, scores = self._scored[index, terms]
        for column in self.pool[len(scores) :]:
            if criterion.linear:
                scores.append((column.means[index] - criterion.limit, column.errors[index] + criterion.noise(0.0)))
            else:
                score, size = payoffs @ column.chances[index]
                scores.append((score, criterion.noise(size)))
        return scores
