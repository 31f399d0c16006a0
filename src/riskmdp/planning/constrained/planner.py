"""The best level of one criterion subject to others, on ever finer models until the bounds meet."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.var import VaR
from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained.columns import ANYWHERE, Column, Model, Question
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.planning.constrained.generation import Generation, Plan
from riskmdp.planning.constrained.resolution import Fineness, Resolution
from riskmdp.planning.constrained.search import Search
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.planning.constrained.stationary import Stationary
from riskmdp.runtime import progress

# In outcomes times modes of one sweep: what is spent to be exact, and the most that refining may come to.
_SPARE_WORK, MOST_WORK = 2e7, 2e10
# What is spent on a better answer to attach to the error, once the gap is sure to stay open.
_WORK_IN_VAIN = 1e8
_MOST_REFINEMENTS, _MOST_PROBES = 8, 100
# On a grid this fine, `evaluate` can quickly confirm a CVaR to its own tolerance.
_CHECKABLE_CELLS = 3072


@dataclass(frozen=True, eq=False)
class Found:
    """A plan that reaches `low`, and a level that none exceeds. That is minus infinity if none is feasible."""

    plan: Plan | None = None
    low: float = -math.inf
    high: float = math.inf
    pool: list[Column] = field(default_factory=list)
    fineness: Fineness | None = None
    thresholds: Sequence[tuple[float, float]] = ()
    """By criterion, those that a finer model must still search."""
    elsewhere: float = -math.inf
    """The bound at the others that this model searched."""
    blur: float = math.inf
    """The part of the gap that is surely down to the model's coarseness."""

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
        high = search.bound()
        return Found(search.best, search.low, high, pool, None, *search.narrowed(high), search.blur)

    # These payoffs tell levels apart only near their limit, so close in on the answer.
    totals = model.totals(index, bounding=True)
    least, most = model.focus(index)
    plan, low, high = None, float(model.totals(index)[0]), min(float(totals[-1]), most)
    # Between these two, a coarse model can neither reach a level nor rule it out.
    unreached, unrefuted = math.inf, -math.inf
    for _ in range(_MOST_PROBES):
        spans = (max(low, least), min(unreached, high)), (max(unrefuted, low, least), high)
        begin, end = max(spans, key=lambda span: span[1] - span[0])
        if end - begin < (unrefuted - unreached) / 2 or (plan and end - begin < tolerance.allowed(low, high) / 8):
            break
        small = min(tolerance.allowed(low, high) / 2, 1e-3 / abs(objective.aversion)) if objective.aversion else 1e-10
        limit = end if end - begin < 1e-14 * abs(end) else (begin + end) / 2
        search = Search(probe := centred(limit, Tolerance(small, 0, 0)), [plan.question] if plan else hints)
        payoff, gap = search.bound(), high - low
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


def _closer(tolerance: Tolerance, work: float) -> Tolerance:
    """An exact model gives more digits for a few more sweeps: seven if it is small, and four if it is large."""
    return replace(tolerance.times(0.5), relative=5e-8 if work < 1e8 else 1e-4)


def _focus(criteria: Sequence[Criterion], chosen: list[int], found: Found, best: Found) -> tuple:
    """By criterion, the totals at which its payoff may still have to bend."""
    focus = [ANYWHERE] * len(criteria)
    for index in chosen:
        if isinstance(criteria[index].measure, VaR):
            focus[index] = (best.low, best.high) if index == chosen[0] else (criteria[index].limit,) * 2
        elif criteria[index].has_threshold and found.thresholds:
            focus[index] = found.thresholds[index]
    return tuple(focus)


def _work_needed(model: Model, excess: float, criteria: Sequence[Criterion], tracks: int) -> float:
    """At the least, to make the gap `excess` times smaller. A quantile's falls as a cell, and others as its square."""
    order = 1 if any(isinstance(each.measure, VaR) for each in criteria) else 2
    return model.work * min(excess, 1e9) ** (tracks / order) if model.rounds else 0.0


def _worth_of_typical_gains(plan: Plan | None) -> float:
    """To the objective, at the plan's prices. Infinite if they do not tell."""
    if plan is None:
        return math.inf
    return float(np.dot(plan.question.prices, [each.typical for each in plan.question.criteria]))


class Planner:
    """Criterion 0 is the objective. The first model and its plans are kept, so that other limits can reuse them."""

    def __init__(self, process: Process, criteria: Sequence[Criterion]) -> None:
        self.process = process
        stationary = process.horizon is None and process.discount < 1 and all(each.linear for each in criteria)
        self.unrolling = None if stationary else Unrolling(process, criteria)
        self.fineness = Fineness.first(len(self.unrolling.tracked) if self.unrolling else 0)
        self.model = Stationary(process, criteria) if stationary else self.resolved(self.fineness)
        self.pool: list[Column] = []

    def resolved(self, fineness: Fineness, coins: bool = True, most_work: float = math.inf) -> Model:
        assert self.unrolling
        resolution = Resolution(self.unrolling, fineness, _SPARE_WORK, coins)
        return resolution.listed() or resolution.gridded(most_work=most_work)

    def solve(
        self, criteria: Sequence[Criterion], chosen: list[int], tolerance: Tolerance, most_work: float = MOST_WORK
    ) -> Found:
        """`criteria` may differ from the planner's own in their limits."""
        model, fineness, pool = self.model, self.fineness, self.pool
        best, first_gap, elsewhere, coarseness = Found(), math.inf, -math.inf, 0.0
        # A small model that still needs this much is not going to close. A search over thresholds takes more sweeps.
        most_work = min(most_work, max(MOST_WORK / 10, 300 * model.work))
        most_work /= 4 if not model.slides and any(criteria[index].has_threshold for index in chosen) else 1
        for attempt in range(_MOST_REFINEMENTS + 1):
            aim = _closer(tolerance, model.work) if model.exact else tolerance
            hints = best.plan.hints if best.plan else []
            found = highest(Generation(model, criteria, chosen, aim, pool, coarseness), hints)
            better = replace(found, fineness=fineness) if found.low >= best.low else best
            best = replace(better, high=max(min(best.high, max(found.high, elsewhere)), better.low))
            if attempt == _MOST_REFINEMENTS or model.exact or best.infeasible:
                break
            elsewhere = max(elsewhere, found.elsewhere)
            fineness = fineness._replace(focus=_focus(criteria, chosen, found, best))
            if not (best.plan and tolerance.met(best.low, best.high)):
                wanted = tolerance.allowed(best.low, best.low) if best.plan else 1.0
                gap, binding = best.high - best.low, self._binding_tracks(found.plan)
                if gap > 3 * found.blur:  # the hope lies at other thresholds, where other limits may bind
                    binding = [True] * len(binding)
                first_gap = gap if first_gap == math.inf else first_gap
                progress.report_gap("Solving", first_gap, gap, wanted)
                gap = min(gap, 1.25 * found.blur) if found.blur > wanted else gap
                harmless = wanted / 20 / _worth_of_typical_gains(found.plan)
                options = fineness.finer(gap / wanted, model, binding, harmless)
                affordable = most_work if best.plan else max(most_work / 8, 4 * self.model.work)
                if gap < math.inf and _work_needed(model, gap / wanted, criteria, sum(binding)) > 4 * most_work:
                    affordable = min(affordable, max(_WORK_IN_VAIN, 4 * self.model.work))
            elif len(fineness.cells) == 1 and model.slides and max(fineness.cells) < _CHECKABLE_CELLS:
                options = [fineness._replace(cells=(_CHECKABLE_CELLS,) * len(fineness.cells))]
                affordable = 4 * _SPARE_WORK
            else:
                break
            if not (refined := self._first_affordable(options, affordable)):
                break
            # At best, the gap falls as the square of a cell.
            growth = max(map(operator.truediv, refined[1].cells, fineness.cells), default=1)
            coarseness = (best.high - best.low) / growth**2 if growth > 1 and best.high - best.low < math.inf else 0.0
            (model, fineness), pool = refined, []
        return best

    def _first_affordable(self, options: list[Fineness], most_work: float) -> tuple[Model, Fineness] | None:
        for fineness in options:
            with suppress(TooLarge):
                return self.resolved(fineness, most_work=most_work), fineness
        return None

    def _binding_tracks(self, plan: Plan | None) -> list[bool]:
        """Rounding a total costs nothing while its constraints are slack. If all are, the cause lies elsewhere."""
        assert self.unrolling
        prices = plan.question.prices if plan else ()
        priced = {track for track, price in zip(self.unrolling.track_of, prices, strict=False) if price} - {None}
        return [not priced or track in priced for track in range(len(self.unrolling.tracked))]
