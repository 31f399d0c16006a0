"""Bounds at every threshold at once.

A payoff depends on the total less its threshold. So to lower the threshold is to begin with a higher total, and one
sweep from many opening totals serves them all.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmdp.planning.constrained.columns import Model, Question
from riskmdp.planning.constrained.generation import Payoffs
from riskmdp.planning.constrained.search import MOST_CLIMBS, Bounded, Search
from riskmdp.planning.constrained.thresholds import Span

_MOST_PEAKS = 200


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

    def cell(self, payoffs: Payoffs) -> tuple[int, ...]:
        pairs = zip((terms[0].low for terms in payoffs), self.lows, self.highs, strict=True)
        return tuple(int(np.argmin(np.abs(lows + highs - 2 * each))) for each, lows, highs in pairs)

    def middle(self, cell: Sequence[int]) -> list[float]:
        return [float(lows[at] + highs[at]) / 2 for at, lows, highs in zip(cell, self.lows, self.highs, strict=True)]

    def above(self, level: float) -> Bounded:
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


def lowered(search: Search) -> Bounded:
    """Always try the thresholds that the bounds so far leave most hope for. The plan improves on the way."""
    generation, surface = search.generation, Surface(search.model, search.whole, search.generation.chosen[0])
    cell = surface.cell(payoffs := search.tried)
    for _ in range(_MOST_PEAKS):
        question, mix, before = search.improved(payoffs).question, generation.mix(payoffs), surface.bound[cell]
        surface.add(question, mix.noise)
        if search.best:
            search.top = float(surface.bound[surface.cell(search.tried)])
            if not mix.feasible:
                _rule_out(search, surface, cell, question)
        if surface.bound[cell] >= before - search.allowed / 8 and (before < math.inf or cell == surface.peak()):
            break
        if (top := surface.bound[cell := surface.peak()]) <= _low_enough(search):
            break
        generation.coarseness = top - search.low if top - search.low < math.inf else 0.0
        payoffs = search.near(surface.middle(cell))
    if search.best:
        if surface.bound.max() > _low_enough(search):
            search.climb(search.best_for(search.best))
        if (question := search.best.question) not in surface.shadow_prices:
            surface.add(question, generation.mix(question.terms).noise)
        search.best = replace(search.best, shadow_prices=surface.shadow_prices[question])
    return surface.above(search.enough(float(surface.bound.max())))


def _low_enough(search: Search) -> float:
    """A bound that is not worth lowering on this model."""
    return search.low + (1.25 * search.blur if search.allowed < search.blur < math.inf else search.allowed)


def _rule_out(search: Search, surface: Surface, cell: tuple[int, ...], unmet: Question) -> None:
    """Only a high price rules out thresholds at which the limits can barely be met."""
    assert search.best
    prices, scales = np.array(search.best.question.prices), [each.scale for each in unmet.criteria]
    more = (prices @ scales) / np.dot(unmet.prices, scales) * np.array(unmet.prices)
    noise = search.generation.mix(search.tried).noise
    for factor in (1, 4, 16, 100, 1000):
        if (before := surface.bound[cell]) <= _low_enough(search):
            return
        surface.add(unmet._replace(prices=tuple((prices + factor * more).tolist())), (1 + factor) * noise)
        if surface.bound[cell] == before:
            break
    # The bound sees more here than any plan, so the best plan lies on the way.
    for _ in range(MOST_CLIMBS):
        before, ends = search.low, zip(unmet.terms, search.tried, strict=True)
        payoffs = search.near([(one[0].low + other[0].low) / 2 for one, other in ends])
        question = search.improved(payoffs).question
        if search.low <= before + search.worthwhile / 8:
            break
    surface.add(question, search.generation.mix(payoffs).noise)
