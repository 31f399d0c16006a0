"""Branch and bound over the thresholds. The plan improves on the way."""

import heapq
import itertools
import math

from riskmdp.planning.constrained.criteria import at
from riskmdp.planning.constrained.generation import MOST_ROUNDS, Payoffs
from riskmdp.planning.constrained.search import Bounded, Box, Search, loose

_MOST_BOXES = 3000


class Branching:
    def __init__(self, search: Search) -> None:
        self.search, self.generation, self.model = search, search.generation, search.model

    def run(self) -> Bounded:
        search, generation = self.search, self.generation
        waiting, settled = [(0.0, search.whole)], Bounded()
        if search.best and not self.model.exact:
            self._at_point(search.tried)
        for _ in range(_MOST_BOXES):
            if not waiting:
                return settled
            if (bound := self._settled(box := heapq.heappop(waiting)[1])) is not None:
                settled.append((bound, box))
                continue
            middle = search.near([span.middle for span in box])
            if generation.mix(middle).value > search.low + search.worthwhile / 4:
                search.climb(middle)
            for half in self._halves(box):
                heapq.heappush(waiting, (-generation.mix(loose(box)).value, half))
        return [(self._dual(generation.converged(loose(search.whole)).question.terms), search.whole)]

    def _dual(self, payoffs: Payoffs) -> float:
        """The Lagrangian bound at the mix's prices."""
        mix = self.generation.mix(payoffs)
        bound = self.model.bound(self.generation.question(mix.prices, payoffs)) + mix.noise
        if mix.feasible:
            return bound
        if bound < 0:
            return -math.inf
        if self.model.exact or not self.search.best:
            return math.inf
        return self.model.bound(self.search.best.question._replace(terms=payoffs))

    def _closed(self, payoffs: Payoffs, splittable: bool = True) -> float | None:
        """A bound for these payoffs; or None, if they are `splittable` and some mixture beats the plan under them."""
        bound = math.inf
        for _ in range(MOST_ROUNDS):
            if splittable and self._beaten(payoffs):
                return None
            bound = min(bound, self._dual(payoffs))
            if bound <= self.search.low + self.search.allowed or not self.generation.extended(payoffs):
                break
        return bound

    def _beaten(self, payoffs: Payoffs) -> bool:
        return self.generation.mix(payoffs).value > self.search.low + self.search.worthwhile / 2

    def _at_point(self, payoffs: Payoffs) -> float:
        while (bound := self._closed(payoffs)) is None:
            self.search.climb(payoffs)
        self.search.top = max(self.search.top, bound)
        blur = self.search.blur
        self.generation.coarseness = blur / 2 if 2 * self.search.allowed < blur < math.inf else 0.0
        return bound

    def _settled(self, box: Box) -> float | None:
        """A bound for the box, or None if it has to be split."""
        middle = tuple(at(span.middle) for span in box)
        if not any(each.divisible(span) for each, span in zip(self.search.thresholds, box, strict=True)):
            own = self._at_point(middle)
            return own if middle == loose(box) else self._closed(loose(box), splittable=False)
        bound = self._relaxed(box)
        if bound is None or bound <= self.search.low + self.search.allowed:
            return bound
        # Either the box is too wide or the model is too coarse, and its middle shows which.
        own = self._at_point(middle)
        return (
            bound
            if own > self.search.low + self.search.allowed and (own == math.inf or bound - own <= own - self.search.low)
            else None
        )

    def _relaxed(self, box: Box) -> float | None:
        if (bound := self._closed(loose(box))) is not None:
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
        prices = generation.plan(loose(box)).question.prices
        least = 0.05 * generation.criteria[generation.chosen[0]].scale
        _, index = max(
            ((span.high - span.low) * (price + least / each.criterion.scale), index)
            for index, (span, price, each) in enumerate(zip(box, prices, self.search.thresholds, strict=True))
            if each.divisible(span)
        )
        return [(*box[:index], half, *box[index + 1 :]) for half in self.search.thresholds[index].halves(box[index])]
