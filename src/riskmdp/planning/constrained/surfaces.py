"""A bound at every threshold at once. A payoff depends on the total less its threshold, so to lower the threshold
is to begin with a higher total, and one sweep from many opening totals serves them all."""

import math
from collections.abc import Sequence

import numpy as np

from riskmdp.planning.constrained.columns import Model, Question
from riskmdp.planning.constrained.thresholds import Span


class Surface:
    """It has an axis for each criterion, whose cells are single thresholds or the stretches between them."""

    def __init__(self, model: Model, whole: Sequence[Span], objective: int) -> None:
        self.model, self.objective = model, objective
        self.axes = [model.thresholds(index) for index in range(len(whole))]
        self.between = [len(axis) > 1 and model.between(index) for index, axis in enumerate(self.axes)]
        self.highs = [axis[:-1] if wide else axis for axis, wide in zip(self.axes, self.between, strict=True)]
        self.lows = [axis[1:] if wide else axis for axis, wide in zip(self.axes, self.between, strict=True)]
        self.bound = np.full(list(map(len, self.lows)), math.inf)
        self.spare = self.bound.copy()
        """The least Lagrangian so far with no price on the objective. Below 0, the constraints cannot be met."""
        self.shadow_prices: dict[Question, tuple[float, ...]] = {}
        for index, (highs, span) in enumerate(zip(self.highs, whole, strict=True)):
            self.bound.swapaxes(0, index)[1:][highs[1:] < span.low] = -math.inf

    def add(self, question: Question, noise: float) -> None:
        """Take in the Lagrangian at these prices."""
        values = self.model.bounds(question) + noise
        self.shadow_prices[question] = self._moving(question, values)
        for index in np.flatnonzero(self.between):
            along = values.swapaxes(0, index)
            values = np.maximum(along[:-1], along[1:]).swapaxes(0, index)
        if question.prices[self.objective]:
            np.minimum(self.bound, values, out=self.bound)
        else:
            usual = np.dot(question.prices, [each.scale for each in question.criteria])
            np.minimum(self.spare, values / usual, out=self.spare)
            self.bound[values < 0] = -math.inf

    def _moving(self, question: Question, values: np.ndarray) -> tuple[float, ...]:
        """The prices if each threshold moves with its limit. One held still, near the best, would distort them."""
        prices, pairs = list(question.prices), zip(self.axes, question.terms, strict=True)
        point = [int(np.argmin(np.abs(axis - terms[0].low))) for axis, terms in pairs]
        for index in np.flatnonzero(self.between).tolist():
            near = slice(max(point[index] - 2, 0), point[index] + 3)
            line: list[int | slice] = [*point[:index], near, *point[index + 1 :]]
            slopes = np.diff(values[tuple(line)]) / np.diff(self.axes[index][near])
            prices[index] = max(prices[index] - float(np.clip(0, slopes.min(), slopes.max())), 0.0)
        return tuple(prices)

    def peak(self) -> tuple[int, ...]:
        """The cell that leaves most hope."""
        hope = self.bound if self.bound.max() < math.inf else np.where(self.bound > -math.inf, self.spare, -math.inf)
        return tuple(map(int, np.unravel_index(np.argmax(hope), hope.shape)))

    def cell(self, thresholds: Sequence[float]) -> tuple[int, ...]:
        pairs = zip(thresholds, self.lows, self.highs, strict=True)
        return tuple(int(np.argmin(np.abs(lows + highs - 2 * each))) for each, lows, highs in pairs)

    def middle(self, cell: Sequence[int]) -> list[float]:
        return [float(lows[at] + highs[at]) / 2 for at, lows, highs in zip(cell, self.lows, self.highs, strict=True)]

    def above(self, level: float) -> list[tuple[float, tuple[Span, ...]]]:
        """The box that holds all bounds above a level, and the rest, each with its bound."""
        hopeful = np.nonzero(self.bound > level)
        rest = float(self.bound.max(initial=-math.inf, where=self.bound <= level)), ()
        if not len(hopeful[0]):
            return [rest]
        ends = zip(hopeful, self.lows, self.highs, strict=True)
        return [
            (float(self.bound.max()), tuple(Span(lows[at.max()], highs[at.min()]) for at, lows, highs in ends)),
            rest,
        ]
