"""Column generation at fixed thresholds, inside a branch and bound over the thresholds."""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskmdp.measures.oce import OCE
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained import mixing
from riskmdp.planning.constrained.columns import Column, Model, Question
from riskmdp.planning.constrained.criteria import NOISE, Criterion, Term, Terms, at
from riskmdp.planning.constrained.mixing import Mix

Box = tuple[tuple[float, float], ...]
"""A range of thresholds for each criterion."""

_MOST_ROUNDS, _MOST_BOXES = 200, 3000


@dataclass(frozen=True, eq=False)
class Plan:
    """A mixture of columns, and the question at whose prices and thresholds it is best."""

    model: Model
    columns: Sequence[Column]
    weights: np.ndarray
    value: float
    """The mean payoff of the objective."""
    question: Question

    def chances(self, criterion: int) -> np.ndarray:
        return self.weights @ np.stack([column.chances[criterion] for column in self.columns])

    def level(self, criterion: int) -> float:
        """What the plan is sure to reach."""
        measured = self.question.criteria[criterion]
        if measured.linear:
            return float(self.weights @ [column.means[criterion] for column in self.columns])
        return measured.level(self.model.totals(criterion), self.chances(criterion))


class Search:
    """The best mixture for the criterion `chosen[0]`, subject to the other chosen ones. It adds to `pool`."""

    def __init__(
        self, model: Model, criteria: Sequence[Criterion], chosen: list[int], tolerance: Tolerance, pool: list[Column]
    ) -> None:
        self.model, self.criteria, self.chosen = model, tuple(criteria), chosen
        self.tolerance, self.pool = tolerance, pool
        self.best: Plan | None = None
        self.box: Box = tuple(self._range(index) for index in range(len(criteria)))
        self._scored: dict[tuple[int, Terms], tuple[np.ndarray, list[tuple[float, float]]]] = {}
        self._scales = np.array([criteria[index].scale for index in chosen])

    @property
    def low(self) -> float:
        return self.best.value if self.best else -math.inf

    @property
    def allowed(self) -> float:
        return self.tolerance.allowed(self.low, self.low) if self.best else 0.0

    def begin(self, hints: Sequence[Question] = ()) -> None:
        """Find a good plan, starting from the answers to questions that served before."""
        terms = tuple(at(low) for low, _ in self.box)
        for hint in hints:
            terms = tuple(at(self._snapped(index, each[0].low)) for index, each in enumerate(hint.terms))
            self._add(Question(self.criteria, hint.prices, terms))
        if not self.pool:
            prices = tuple(float(index == self.chosen[0]) for index in range(len(self.criteria)))
            self._add(Question(self.criteria, prices, tuple((Term(1.0, *ends),) for ends in self.box)))
        self.climb(terms if hints else self._thresholds(self._plan(self._mix(terms), terms)))

    def climb(self, terms: tuple[Terms, ...]) -> None:
        """Alternate between the best plan for the thresholds and the best thresholds for the plan."""
        for attempt in range(8):
            before = self.low
            following = self._thresholds(self._improved(terms))
            if following == terms or (attempt and self.best and self.low <= before + self.allowed):
                return
            terms = following

    def bound(self) -> float:
        """No policy does better at any thresholds. The plan improves on the way."""
        high, waiting = -math.inf, [(0.0, self.box)]
        for _ in range(_MOST_BOXES):
            if not waiting:
                return max(high, self.low)
            box = heapq.heappop(waiting)[1]
            bound, relaxed = self._box_bound(box)
            if bound is not None:
                high = max(high, bound)
                continue
            middle = tuple(at(self._snapped(index, (low + top) / 2)) for index, (low, top) in enumerate(box))
            if self._mix(middle).value > self.low + self.allowed / 4:
                self.climb(middle)
            for half in self._halves(box, relaxed):
                heapq.heappush(waiting, (-relaxed.value, half))
        bound = self._closed(tuple((Term(1.0, *ends),) for ends in self.box), regardless=True)
        return math.inf if bound is None else max(bound, self.low)

    def _range(self, index: int) -> tuple[float, float]:
        criterion = self.criteria[index]
        if index not in self.chosen or not criterion.has_threshold:
            return 0.0, 0.0
        totals = self.model.totals(index, bounding=True)
        low = totals[0]
        if index != self.chosen[0] and getattr(criterion.measure, "weight", 1) == 1 and self._piecewise(index):
            # CVaR is never above its threshold.
            floor = criterion.limit - NOISE * abs(criterion.limit)
            low = totals[np.clip(np.searchsorted(totals, floor) - self.model.between(index), 0, len(totals) - 1)]
        return float(low), float(totals[-1])

    def _piecewise(self, index: int) -> bool:
        return not isinstance(self.criteria[index].measure, OCE)

    def _candidates(self, index: int) -> np.ndarray | None:
        """The only thresholds that can be best, if they are finitely many."""
        listed = self._piecewise(index) and not self.model.between(index)
        return self.model.totals(index, bounding=True) if listed else None

    def _snapped(self, index: int, threshold: float) -> float:
        low, high = self.box[index]
        threshold = min(max(threshold, low), high)
        if low == high or not self._piecewise(index):
            return threshold
        totals = self.model.totals(index)
        return float(totals[np.argmin(np.abs(totals - threshold))])

    def _thresholds(self, plan: Plan) -> tuple[Terms, ...]:
        return tuple(
            at(
                self._snapped(index, criterion.threshold(self.model.totals(index), plan.chances(index)))
                if low < high
                else low
            )
            for index, (criterion, (low, high)) in enumerate(zip(self.criteria, self.box, strict=True))
        )

    def _scores(self, index: int, terms: Terms) -> list[tuple[float, float]]:
        """Each column's mean payoff and its noise."""
        criterion = self.criteria[index]
        if (index, terms) not in self._scored:
            if len(self._scored) > 64:
                self._scored.clear()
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

    def _mix(self, terms: tuple[Terms, ...]) -> Mix:
        scored = np.array([self._scores(index, terms[index]) for index in self.chosen])
        return mixing.mix(scored[:, :, 0], scored[:, :, 1], self._scales)

    def _question(self, prices: np.ndarray, terms: tuple[Terms, ...]) -> Question:
        every = np.zeros(len(self.criteria))
        every[self.chosen] = prices
        return Question(self.criteria, tuple(every.tolist()), terms)

    def _plan(self, mix: Mix, terms: tuple[Terms, ...]) -> Plan:
        used = np.flatnonzero(mix.weights)
        columns = [self.pool[position] for position in used]
        return Plan(self.model, columns, mix.weights[used], mix.value, self._question(mix.prices, terms))

    def _add(self, question: Question) -> None:
        self.pool.append(self.model.column(self.model.best(question)[0], question))

    def _extended(self, mix: Mix, terms: tuple[Terms, ...]) -> bool:
        """Add the best column at the mix's prices, and say whether it is of use."""
        question = self._question(mix.prices, terms)
        small = self.tolerance.allowed(mix.value, mix.value) / 8 if mix.feasible else 1e-6 * abs(mix.held)
        needed = mix.held + max(small, 2 * mix.noise)
        if self.model.exact and self.model.best(question)[1] <= needed:
            return False
        self._add(question)
        scores = [float(self._scores(index, terms[index])[-1][0]) for index in self.chosen]
        return sum(price * score for price, score in zip(mix.prices.tolist(), scores, strict=True)) > needed

    def _improved(self, terms: tuple[Terms, ...]) -> Plan:
        mix = self._mix(terms)
        for _ in range(_MOST_ROUNDS):
            if not self._extended(mix, terms):
                break
            mix = self._mix(terms)
        plan = self._plan(mix, terms)
        if plan.value > self.low:
            self.best = plan
        return plan

    def _dual(self, mix: Mix, terms: tuple[Terms, ...]) -> float:
        bound = self.model.bound(self._question(mix.prices, terms)) + mix.noise
        if mix.feasible:
            return bound
        if bound < 0:
            return -math.inf
        if self.model.exact or not self.best:
            return math.inf
        return self.model.bound(self.best.question._replace(terms=terms))

    def _closed(self, terms: tuple[Terms, ...], regardless: bool = False) -> float | None:
        """A bound for these payoffs; or None, unless `regardless`, if some mixture beats the plan under them."""
        bound = math.inf
        for _ in range(_MOST_ROUNDS):
            mix = self._mix(terms)
            if mix.value > self.low + self.allowed / 2 and not regardless:
                return None
            bound = min(bound, self._dual(mix, terms))
            if bound <= self.low + self.allowed or not self._extended(mix, terms):
                break
        return bound

    def _box_bound(self, box: Box) -> tuple[float | None, Mix]:
        """None if the box has to be split."""
        loose = tuple((Term(1.0, *ends),) for ends in box)
        relaxed, goal = self._mix(loose), self.low + self.allowed / 2
        if relaxed.value <= goal and (bound := self._closed(loose)) is not None:
            return bound, relaxed
        if not any(self._divisible(index, *ends) for index, ends in enumerate(box)):
            self._improved(tuple(at(low) for low, _ in box))
            return self._closed(loose, regardless=True), relaxed
        # The mean payoff is concave in the threshold, so it is below the extension of each half's chord.
        chords = [
            [(Term(2.0, *[(low + high) / 2] * 2), Term(-1.0, end, end)) for end in (low, high)]
            if low < high
            else [at(low)]
            for low, high in box
        ]
        corners, bounds = list(itertools.product(*chords)), []
        if all(self._mix(corner).value <= goal for corner in corners):
            for corner in corners:
                if (bound := self._closed(corner)) is None:
                    break
                bounds.append(bound)
        return (max(bounds) if len(bounds) == len(corners) else None), self._mix(loose)

    def _divisible(self, index: int, low: float, high: float) -> bool:
        if low == high or self._candidates(index) is not None:
            return low < high
        totals = self.model.totals(index, bounding=True)
        return high - low > (
            (totals[1] - totals[0]) / 4
            if self.model.between(index)
            else NOISE * max(abs(low), abs(high), self.criteria[index].scale)
        )

    def _halves(self, box: Box, relaxed: Mix) -> list[Box]:
        prices = self._question(relaxed.prices, ()).prices
        index = max(
            (index for index, ends in enumerate(box) if self._divisible(index, *ends)),
            key=lambda index: (
                (box[index][1] - box[index][0]) * (prices[index] + 0.05 * self._scales[0] / self.criteria[index].scale)
            ),
        )
        low, high = box[index]
        left = right = (low + high) / 2
        if (candidates := self._candidates(index)) is not None:
            split = int(np.searchsorted(candidates, [low, high]).sum()) // 2
            left, right = candidates[split : split + 2].tolist()
        return [(*box[:index], ends, *box[index + 1 :]) for ends in ((low, left), (right, high))]
