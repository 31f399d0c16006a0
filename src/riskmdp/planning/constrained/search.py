"""Branch and bound over the thresholds. Only plans that share their thresholds are mixed."""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmdp.planning.constrained.columns import Question
from riskmdp.planning.constrained.criteria import at
from riskmdp.planning.constrained.generation import MOST_ROUNDS, Generation, Payoffs, Plan
from riskmdp.planning.constrained.surfaces import Surface
from riskmdp.planning.constrained.thresholds import Span, Thresholds

Box = tuple[Span, ...]

_MOST_BOXES, _MOST_PEAKS, _MOST_CLIMBS = 3000, 200, 8


class Search:
    def __init__(self, generation: Generation, hints: Sequence[Question] = ()) -> None:
        """Find a good plan, starting from the answers to questions that served before."""
        self.generation, self.model, chosen = generation, generation.model, generation.chosen
        self.thresholds = [
            Thresholds(self.model, index, criterion, index in chosen, index != chosen[0])
            for index, criterion in enumerate(generation.criteria)
        ]
        self.whole: Box = tuple(each.whole for each in self.thresholds)
        self.best: Plan | None = None
        self.top = -math.inf
        """The highest bound seen at a single threshold."""
        self.settled: list[tuple[float, Box]] = []
        """Boxes that cover all the thresholds, each with its bound."""
        payoffs = _loose(self.whole)
        for hint in hints:
            payoffs = self._near([terms[0].low for terms in hint.terms])
            generation.add(Question(generation.criteria, hint.prices, payoffs))
        if not generation.pool:
            generation.add(generation.question(np.eye(len(chosen))[0], payoffs))
        if not hints:
            payoffs = self._best_for(generation.plan(payoffs))
        if not (hints and self.model.slides and self._improved(payoffs).value > -math.inf):
            self._climb(payoffs)
        if self.best is None and self.model.rounds:
            # A limit is often just what the safest policy ensures, and a plan that rounds its total strays from that.
            generation.pool += [column for index in chosen[1:] for column in self.model.safest(index)]
            self._climb(self._near([criterion.limit for criterion in generation.criteria]))

    @property
    def low(self) -> float:
        return self.best.value if self.best else -math.inf

    @property
    def allowed(self) -> float:
        return 0.98 * self.generation.tolerance.allowed(self.low, self.low) if self.best else 0.0

    @property
    def blur(self) -> float:
        """The gap that only a finer model can close."""
        return max(self.top - self.low, 0.0) if self.top > -math.inf else 0.0

    def bound(self) -> float:
        """No policy does better. The plan improves on the way."""
        if self.model.slides:
            return self._bound_by_surface()
        waiting = [(0.0, self.whole)]
        if self.best and not self.model.exact:
            self._at_point(self.best.question.terms)
        for _ in range(_MOST_BOXES):
            if not waiting:
                return max(self.low, *(bound for bound, _ in self.settled))
            if (bound := self._settled(box := heapq.heappop(waiting)[1])) is not None:
                self.settled.append((bound, box))
                continue
            middle = self._near([span.middle for span in box])
            if self.generation.mix(middle).value > self.low + self._worthwhile / 4:
                self._climb(middle)
            for half in self._halves(box):
                heapq.heappush(waiting, (-self.generation.mix(_loose(box)).value, half))
        self.settled = [(math.inf, self.whole)]
        return max(self._dual(self.generation.converged(_loose(self.whole)).question.terms), self.low)

    def _bound_by_surface(self) -> float:
        """Always try the thresholds that the bounds so far leave most hope for."""
        generation, surface = self.generation, Surface(self.model, self.whole, self.generation.chosen[0])
        payoffs = self._tried
        cell = surface.cell([terms[0].low for terms in payoffs])
        for _ in range(_MOST_PEAKS):
            question, mix, before = self._improved(payoffs).question, generation.mix(payoffs), surface.bound[cell]
            surface.add(question, mix.noise)
            if self.best:
                self.top = float(surface.bound[surface.cell([terms[0].low for terms in self._tried])])
                if not mix.feasible:
                    self._rule_out(cell, question, surface)
            if surface.bound[cell] >= before - self.allowed / 8 and (before < math.inf or cell == surface.peak()):
                break
            if (top := surface.bound[cell := surface.peak()]) <= self._enough:
                break
            generation.coarseness = top - self.low if top - self.low < math.inf else 0.0
            payoffs = self._near(surface.middle(cell))
        if self.best and surface.bound.max() > self._enough:
            self._climb(self._best_for(self.best))
        if self.best:
            if (question := self.best.question) not in surface.shadow_prices:
                surface.add(question, generation.mix(question.terms).noise)
            self.best = replace(self.best, shadow_prices=surface.shadow_prices[question])
        top = float(surface.bound.max())
        self.settled = surface.above(self.enough(top))
        return max(top, self.low)

    @property
    def _enough(self) -> float:
        """A bound that is not worth lowering on this model."""
        return self.low + (1.25 * self.blur if self.allowed < self.blur < math.inf else self.allowed)

    def _rule_out(self, cell: tuple[int, ...], unmet: Question, surface: Surface) -> None:
        """Only a high price rules out thresholds at which the limits can barely be met."""
        assert self.best
        prices, scales = np.array(self.best.question.prices), [each.scale for each in unmet.criteria]
        more = (prices @ scales) / np.dot(unmet.prices, scales) * np.array(unmet.prices)
        for factor in (1, 4, 16, 100, 1000):
            if (before := surface.bound[cell]) <= self._enough:
                return
            surface.add(
                unmet._replace(prices=tuple((prices + factor * more).tolist())),
                (1 + factor * more.sum()) * self.generation.mix(self._tried).noise,
            )
            if surface.bound[cell] == before:
                break
        # The bound sees more here than any plan, so the best plan lies on the way.
        for _ in range(_MOST_CLIMBS):
            before, ends = self.low, zip(unmet.terms, self._tried, strict=True)
            payoffs = self._near([(one[0].low + other[0].low) / 2 for one, other in ends])
            question = self._improved(payoffs).question
            if self.low <= before + self._worthwhile / 8:
                break
        surface.add(question, self.generation.mix(payoffs).noise)

    def enough(self, high: float) -> float:
        """A bound that will be within the tolerance of any better plan."""
        return self.low + 0.98 * self.generation.tolerance.allowed(self.low, high)

    def narrowed(self, high: float) -> tuple[list[tuple[float, float]], float]:
        """By criterion, the thresholds at which the bound is still too high; and the bound at all others."""
        enough = self.enough(high)
        hopeful = np.array([box for bound, box in self.settled if bound > enough] or [self.whole])
        spans = [
            (float(low), float(high))
            for low, high in zip(hopeful[:, :, 0].min(0), hopeful[:, :, 1].max(0), strict=True)
        ]
        return spans, max([self.low, *(bound for bound, _ in self.settled if bound <= enough)])

    @property
    def _worthwhile(self) -> float:
        return max(self.allowed, self.generation.coarseness)

    def _relax(self) -> None:
        """On a model that is too coarse, small gains are not worth their sweeps."""
        self.generation.coarseness = self.blur / 2 if 2 * self.allowed < self.blur < math.inf and self.best else 0.0

    @property
    def _tried(self) -> Payoffs:
        return self.best.question.terms if self.best else self._near([span.low for span in self.whole])

    def _near(self, thresholds: Sequence[float]) -> Payoffs:
        return tuple(each.near(threshold) for each, threshold in zip(self.thresholds, thresholds, strict=True))

    def _best_for(self, plan: Plan) -> Payoffs:
        return tuple(each.best_for(plan.chances(index)) for index, each in enumerate(self.thresholds))

    def _improved(self, payoffs: Payoffs) -> Plan:
        plan = self.generation.converged(payoffs)
        self.best = plan if plan.value > self.low else self.best
        return plan

    def _climb(self, payoffs: Payoffs) -> None:
        """Alternate between the best plan for the thresholds and the best thresholds for the plan."""
        for attempt in range(2 if self.model.slides else _MOST_CLIMBS):
            before = self.low
            following = self._best_for(self._improved(payoffs))
            if following == payoffs or (attempt and self.best and self.low <= before + self._worthwhile):
                return
            payoffs = following

    def _dual(self, payoffs: Payoffs) -> float:
        """The Lagrangian bound at the mix's prices."""
        mix = self.generation.mix(payoffs)
        bound = self.model.bound(self.generation.question(mix.prices, payoffs)) + mix.noise
        if mix.feasible:
            return bound
        if bound < 0:
            return -math.inf
        if self.model.exact or not self.best:
            return math.inf
        return self.model.bound(self.best.question._replace(terms=payoffs))

    def _closed(self, payoffs: Payoffs, splittable: bool = True) -> float | None:
        """A bound for these payoffs; or None, if they are `splittable` and some mixture beats the plan under them."""
        bound = math.inf
        for _ in range(MOST_ROUNDS):
            if splittable and self._beaten(payoffs):
                return None
            bound = min(bound, self._dual(payoffs))
            if bound <= self.low + self.allowed or not self.generation.extended(payoffs):
                break
        return bound

    def _beaten(self, payoffs: Payoffs) -> bool:
        return self.generation.mix(payoffs).value > self.low + self._worthwhile / 2

    def _at_point(self, payoffs: Payoffs) -> float:
        while (bound := self._closed(payoffs)) is None:
            self._climb(payoffs)
        self.top = max(self.top, bound)
        self._relax()
        return bound

    def _settled(self, box: Box) -> float | None:
        """A bound for the box, or None if it has to be split."""
        middle = tuple(at(span.middle) for span in box)
        if not any(each.divisible(span) for each, span in zip(self.thresholds, box, strict=True)):
            own = self._at_point(middle)
            return own if middle == _loose(box) else self._closed(_loose(box), splittable=False)
        bound = self._relaxed(box)
        if bound is None or bound <= self.low + self.allowed:
            return bound
        # Either the box is too wide or the model is too coarse, and its middle shows which.
        own = self._at_point(middle)
        return bound if own > self.low + self.allowed and (own == math.inf or bound - own <= own - self.low) else None

    def _relaxed(self, box: Box) -> float | None:
        if (bound := self._closed(_loose(box))) is not None:
            return bound
        corners, bound = list(itertools.product(*(span.chords for span in box))), -math.inf
        if any(map(self._beaten, corners)):
            return None
        for corner in corners:
            if (at_corner := self._closed(corner)) is None:
                return None
            bound = max(bound, at_corner)
        return bound

    def _halves(self, box: Box) -> list[Box]:
        """Split the span that costs most, at its constraint's price."""
        generation = self.generation
        prices = generation.plan(_loose(box)).question.prices
        least = 0.05 * generation.criteria[generation.chosen[0]].scale
        _, index = max(
            ((span.high - span.low) * (price + least / each.criterion.scale), index)
            for index, (span, price, each) in enumerate(zip(box, prices, self.thresholds, strict=True))
            if each.divisible(span)
        )
        return [(*box[:index], half, *box[index + 1 :]) for half in self.thresholds[index].halves(box[index])]


def _loose(box: Box) -> Payoffs:
    return tuple(span.loose for span in box)
