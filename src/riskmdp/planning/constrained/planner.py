"""The best level of one criterion subject to others, on ever finer models until the bounds meet."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.var import VaR
from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained.columns import ANYWHERE, Column, Model
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.planning.constrained.generation import Generation
from riskmdp.planning.constrained.highest import Found, highest
from riskmdp.planning.constrained.resolution import Fineness, Resolution
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.planning.constrained.stationary import Stationary
from riskmdp.runtime import progress

# In outcomes times modes of one sweep: what is spent to be exact, and the most that refining may come to.
_SPARE_WORK, MOST_WORK = 2e7, 2e10
# What is spent on a better answer to attach to the error, once the gap is sure to stay open.
_WORK_IN_VAIN = 1e8
_MOST_REFINEMENTS = 8
# On a grid this fine, `evaluate` can quickly confirm a CVaR to its own tolerance.
_CHECKABLE_CELLS = 3072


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
                first_gap = best.high - best.low if first_gap == math.inf else first_gap
                progress.report_gap("Solving", first_gap, best.high - best.low, wanted)
                options, needed = self._finer(model, fineness, found, best.high - best.low, wanted)
                affordable = most_work if best.plan else max(most_work / 8, 4 * self.model.work)
                if 4 * most_work < needed < math.inf:
                    affordable = min(affordable, max(_WORK_IN_VAIN, 4 * self.model.work))
            elif len(fineness.cells) == 1 and model.slides and max(fineness.cells) < _CHECKABLE_CELLS:
                options = [fineness._replace(cells=(_CHECKABLE_CELLS,))]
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

    def _finer(
        self, model: Model, fineness: Fineness, found: Found, gap: float, wanted: float
    ) -> tuple[list[Fineness], float]:
        """What to try next, and the least work that could close the gap."""
        assert self.unrolling
        criteria, prices = self.unrolling.criteria, found.plan.question.prices if found.plan else ()
        # Rounding a total costs nothing while its limits are slack, unless they bind at other thresholds.
        priced = {track for track, price in zip(self.unrolling.track_of, prices, strict=False) if price} - {None}
        binding = [not priced or track in priced or gap > 3 * found.blur for track in range(len(fineness.cells))]
        excess = (min(gap, 1.25 * found.blur) if found.blur > wanted else gap) / wanted
        harmless = wanted / 20 / float(np.dot(prices, [each.typical for each in criteria])) if prices else 0.0
        # A quantile's gap falls as a cell, and at best any other as its square.
        power = sum(binding) / (1 if any(isinstance(each.measure, VaR) for each in criteria) else 2) * model.rounds
        needed = model.work * min(excess, 1e9) ** power if excess < math.inf else math.inf
        if None not in self.unrolling.spacings:
            needed = min(needed, Resolution(self.unrolling, fineness, spare_work=math.inf).work)
        return fineness.finer(excess, model, binding, harmless), needed
