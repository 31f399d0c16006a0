"""The best plan so far on one model, over the thresholds. Only plans that share their thresholds are mixed."""

import math
from collections.abc import Sequence

import numpy as np

from riskmdp.planning.constrained.columns import Question
from riskmdp.planning.constrained.generation import Generation, Payoffs, Plan
from riskmdp.planning.constrained.thresholds import Span, Thresholds

Box = tuple[Span, ...]
Bounded = list[tuple[float, Box]]
"""Boxes that cover all the thresholds, each with its bound."""

MOST_CLIMBS = 8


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
        """A bound at a single threshold, whose own prices have been tried."""
        payoffs = loose(self.whole)
        for hint in hints:
            payoffs = self.near([terms[0].low for terms in hint.terms])
            generation.add(Question(generation.criteria, hint.prices, payoffs))
        if not generation.pool:
            generation.add(generation.question(np.eye(len(chosen))[0], payoffs))
        if not hints:
            payoffs = self.best_for(generation.plan(payoffs))
        if not (hints and self.model.slides and self.improved(payoffs).value > -math.inf):
            self.climb(payoffs)
        if self.best is None and self.model.rounds:
            # A limit is often just what the safest policy ensures, and a plan that rounds its total strays from that.
            generation.pool += [column for index in chosen[1:] for column in self.model.safest(index)]
            self.climb(self.near([criterion.limit for criterion in generation.criteria]))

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

    def enough(self, high: float) -> float:
        """A bound that will be within the tolerance of any better plan, if none passes `high`."""
        return self.low + 0.98 * self.generation.tolerance.allowed(self.low, high)

    @property
    def worthwhile(self) -> float:
        """Gains far below this are not worth their sweeps."""
        return max(self.allowed, self.generation.coarseness)

    @property
    def tried(self) -> Payoffs:
        return self.best.question.terms if self.best else self.near([span.low for span in self.whole])

    def near(self, thresholds: Sequence[float]) -> Payoffs:
        return tuple(each.near(threshold) for each, threshold in zip(self.thresholds, thresholds, strict=True))

    def best_for(self, plan: Plan) -> Payoffs:
        return tuple(each.best_for(plan.chances(index)) for index, each in enumerate(self.thresholds))

    def improved(self, payoffs: Payoffs) -> Plan:
        plan = self.generation.converged(payoffs)
        self.best = plan if plan.value > self.low else self.best
        return plan

    def climb(self, payoffs: Payoffs) -> None:
        """Alternate between the best plan for the thresholds and the best thresholds for the plan."""
        for attempt in range(2 if self.model.slides else MOST_CLIMBS):
            before = self.low
            following = self.best_for(self.improved(payoffs))
            if following == payoffs or (attempt and self.best and self.low <= before + self.worthwhile):
                return
            payoffs = following


def loose(box: Box) -> Payoffs:
    return tuple(span.loose for span in box)
