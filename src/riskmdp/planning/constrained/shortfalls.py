"""Bounds from shortfall curves, where the only risk is one CVaR. Each set of prices bounds every threshold at once."""

import math
from typing import NamedTuple

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.budget import Shortfall
from riskmdp.planning.constrained.columns import Question
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.planning.curves import Curve
from riskmdp.planning.enclosing import enclose

# How much an unmet constraint counts against a bound, in usual sizes of each.
_FORBIDDING = 1e4


class Line(NamedTuple):
    """A Lagrangian's bound at each threshold t: `base + price * (t - shortfall(t) / tail)`."""

    base: float
    price: float
    tail: float
    shortfall: Curve

    def __call__(self, thresholds: np.ndarray) -> np.ndarray:
        return self.base + self.price * (thresholds - self.shortfall(thresholds) / self.tail)


class Shortfalls:
    def __init__(self, process: Process, index: int, objective: int) -> None:
        self.process, self.index, self.objective = process, index, objective
        self.lines: list[Line] = []
        self.tests: list[Line] = []
        """With no price on the objective. Where one is below 0, the constraints cannot be met."""
        self._steepness = 1.0

    @classmethod
    def serving(cls, process: Process, criteria: list[Criterion], chosen: list[int]) -> "Shortfalls | None":
        risky = [index for index in chosen if not criteria[index].linear]
        if len(risky) == 1 and isinstance(criteria[risky[0]].measure, CVaR | MeanCVaR) and not process.undiscounted:
            return cls(process, risky[0], chosen[0])
        return None

    def add(self, question: Question, threshold: float, error: float) -> None:
        """Bound this Lagrangian, to within `error` at the threshold."""
        criterion, price = question.criteria[self.index], question.prices[self.index]
        assert isinstance(criterion.measure, CVaR | MeanCVaR)
        tail, weight = criterion.measure.tail, getattr(criterion.measure, "weight", 1.0)
        prices = question.linear_prices
        prices[self.index] = price * (1 - weight)
        rewards = prices @ np.stack([each.gains for each in question.criteria])
        # At a price of 0 the curve does not count, so any rough one will do.
        wanted = Tolerance(error / (price * weight) if price else math.inf, 0, criterion.typical)
        regret = tail / (price * weight) if price and prices.any() else 0.0
        preferring = self.process.paying(rewards) if prices.any() else None
        shortfall = Shortfall(self.process.paying(criterion.gains), tail, wanted, regret, preferring)

        def judge(upper: Curve, lower: Curve) -> tuple[float, float]:
            return threshold - float(upper(threshold)) / tail, threshold - float(lower(threshold)) / tail

        base, lower = question.constant - price * criterion.limit, Curve(np.zeros(1), np.zeros(1))
        if price:
            found = enclose(shortfall, judge)
            lower, base = found.lower, base + price * weight * max(found.high - judge(found.upper, found.lower)[1], 0)
        if preferring:
            preferred = shortfall.preferred
            base += (
                preferred.high + 2 * (preferred.high_by_state - preferred.low_by_state).max() * self.process.duration
            )
        line = Line(base, price * weight, tail, lower)
        if question.prices[self.objective]:
            self.lines.append(line)
        else:
            self.tests.append(line)
            usual = np.dot(question.prices, [each.scale for each in question.criteria])
            self._steepness = _FORBIDDING * question.criteria[self.objective].scale / usual

    def at(self, threshold: float) -> float:
        point = np.array([threshold])
        if not self.lines:
            return -math.inf if any(test(point)[0] < 0 for test in self.tests) else math.inf
        return min(float(line(point)[0]) for line in self._bounding())

    def peak(self) -> tuple[float, float]:
        """The threshold at which the bound is highest, and that bound."""
        if self.tests:
            threshold, spare = _peak(self.tests)
            if spare < 0 or not self.lines:
                return threshold, math.copysign(math.inf, spare)
        return _peak(self._bounding())

    def above(self, level: float) -> tuple[float, float]:
        """Two thresholds outside which the bound is below a level."""
        floors = [(line, level) for line in self.lines] + [(test, 0.0) for test in self.tests]
        knots = np.concatenate([line.shortfall.knot for line, _ in floors] or [np.zeros(1)])
        knots = np.union1d(knots, np.linspace(knots.min(), knots.max(), 2000))
        hopeful = np.ones(len(knots) + 1, bool)
        for line, floor in floors:
            enough = np.pad(line(knots) >= floor, 1)
            hopeful &= enough[:-1] | enough[1:]
        found, ends = np.flatnonzero(hopeful), np.concatenate([[-np.inf], knots, [np.inf]])
        return (ends[found[0]], ends[found[-1] + 1]) if len(found) else (-np.inf, np.inf)

    def _bounding(self) -> list[Line]:
        """The lines, and each test as one that plunges where it fails."""
        top, steep = _peak(self.lines[:1])[1], self._steepness
        return self.lines + [
            test._replace(base=top + steep * test.base, price=steep * test.price) for test in self.tests
        ]


def _peak(lines: list[Line]) -> tuple[float, float]:
    """The highest point of the lowest of the lines, which all rise before their first knot and fall after the last."""
    knots = np.unique(np.concatenate([line.shortfall.knot for line in lines]))
    for _ in range(len(lines) + 1):
        heights = np.stack([line(knots) for line in lines])
        lowest, left = heights.argmin(axis=0), np.arange(len(knots) - 1)
        # Between two knots, the lines that are lowest at either end may cross, and a third may pass below that.
        before, after = lowest[:-1], lowest[1:]
        ahead = heights[after, left] - heights[before, left]
        behind = heights[before, left + 1] - heights[after, left + 1]
        share = ahead / np.maximum(ahead + behind, 1e-300)
        crossing = np.minimum(*(heights[each, left] + share * np.diff(heights)[each, left] for each in (before, after)))
        points, values = np.append(knots, knots[:-1] + share * np.diff(knots)), np.append(heights.min(axis=0), crossing)
        knots = np.union1d(knots, points[values > heights.min(axis=0).max()])
        if len(knots) == heights.shape[1]:
            break
    return float(points[np.argmax(values)]), float(values.max())
