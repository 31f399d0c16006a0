"""The best level of one criterion subject to others, on one model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from riskmdp.measures.var import VaR
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained import surfaces
from riskmdp.planning.constrained.branching import Branching
from riskmdp.planning.constrained.columns import Column, Question
from riskmdp.planning.constrained.generation import Generation, Plan
from riskmdp.planning.constrained.resolution import Fineness
from riskmdp.planning.constrained.search import Bounded, Search

_MOST_PROBES = 100


@dataclass(frozen=True, eq=False)
class Found:
    """A plan that reaches `low`, and a level that none exceeds. That is minus infinity if none is feasible."""

    plan: Plan | None = None
    low: float = -math.inf
    high: float = math.inf
    pool: list[Column] = field(default_factory=list)
    thresholds: Sequence[tuple[float, float]] = ()
    """By criterion, those that a finer model must still search."""
    elsewhere: float = -math.inf
    """The bound at the others that this model searched."""
    blur: float = math.inf
    """The part of the gap that is surely down to the model's coarseness."""
    fineness: Fineness | None = None

    @property
    def infeasible(self) -> bool:
        return self.high == -math.inf


def highest(generation: Generation, hints: Sequence[Question] = ()) -> Found:
    """The highest level of the first chosen criterion, on one model."""
    model, chosen, tolerance, pool = generation.model, generation.chosen, generation.tolerance, generation.pool
    index, objective = chosen[0], generation.criteria[chosen[0]]

    def centred(limit: float, tolerance: Tolerance, coarseness: float = 0.0) -> Generation:
        criteria = list(generation.criteria)
        criteria[index] = replace(objective, limit=limit)
        return Generation(model, criteria, chosen, tolerance, pool, coarseness)

    if not objective.aversion and not isinstance(objective.measure, VaR):
        search = Search(centred(0.0, tolerance, generation.coarseness), hints)
        high, bounded = _bound(search)
        enough = search.enough(high)
        hopeful = np.array([box for bound, box in bounded if bound > enough] or [search.whole])
        spans = list(zip(hopeful[:, :, 0].min(axis=0).tolist(), hopeful[:, :, 1].max(axis=0).tolist(), strict=True))
        elsewhere = max([search.low, *(bound for bound, _ in bounded if bound <= enough)])
        return Found(search.best, search.low, high, pool, spans, elsewhere, search.blur)

    # These payoffs tell levels apart only near their limit, so close in on the answer.
    totals = model.totals(index, bounding=True)
    least, most = model.focus(index)
    plan, low, high = None, float(model.totals(index)[0]), min(float(totals[-1]), most)
    # Between these two, a coarse model can neither reach a level nor rule it out.
    unreached, unrefuted = math.inf, -math.inf
    for _ in range(_MOST_PROBES):
        sides = (max(low, least), min(unreached, high)), (max(unrefuted, low, least), high)
        begin, end = max(sides, key=lambda side: side[1] - side[0])
        if end - begin < (unrefuted - unreached) / 2 or (plan and end - begin < tolerance.allowed(low, high) / 8):
            break
        small = min(tolerance.allowed(low, high) / 2, 1e-3 / abs(objective.aversion)) if objective.aversion else 1e-10
        limit = end if end - begin < 1e-14 * abs(end) else (begin + end) / 2
        search = Search(probe := centred(limit, Tolerance(small, 0, 0)), [plan.question] if plan else hints)
        payoff, gap = _bound(search)[0], high - low
        if search.best is None:
            return Found(None, -math.inf, payoff if payoff == -math.inf else high, pool=pool)
        if (level := search.best.level(index)) > low or plan is None:
            plan, low = search.best, level
        high = max(min(high, probe.criteria[index].ceiling(payoff, totals)), low)
        if tolerance.met(low, high) or (objective.aversion and high - low > 0.9 * gap):
            break
        if low < limit <= high and not objective.aversion:
            unreached, unrefuted = min(unreached, limit), max(unrefuted, limit)
    return Found(plan, low, high, pool)


def _bound(search: Search) -> tuple[float, Bounded]:
    """The bound at all thresholds, and by boxes of them."""
    while True:
        expected = search.generation.coarseness
        bounded = surfaces.lowered(search) if search.model.slides else Branching(search).run()
        high = max(search.low, *(bound for bound, _ in bounded))
        if not search.allowed < high - search.low < expected:
            return high, bounded
        # The model is finer than was expected, so it was searched too loosely.
        search.generation.coarseness, search.top = 0.0, -math.inf
        search.improved(search.tried)
