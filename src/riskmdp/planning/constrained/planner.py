"""The best level of one criterion subject to others, at ever finer resolutions until the bounds meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from riskmdp.errors import TooLarge
from riskmdp.measures.var import VaR
from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained.columns import Column, Model, Question
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.planning.constrained.resolution import Resolution
from riskmdp.planning.constrained.search import Plan, Search
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.planning.constrained.stationary import Stationary
from riskmdp.runtime import progress

# In outcomes times modes of one sweep: what is spent to be exact, and the most that refining may come to.
_SPARE_WORK, _MOST_WORK = 2e7, 2e10
_MOST_REFINEMENTS = 8
_EXACT_DIGITS = 1e-7


@dataclass(frozen=True, eq=False)
class Found:
    """A plan that reaches `low`, and a level that none exceeds. That is minus infinity if none is feasible."""

    plan: Plan | None = None
    low: float = -math.inf
    high: float = math.inf
    pool: list[Column] = field(default_factory=list)

    def settled(self, tolerance: Tolerance) -> bool:
        return self.high == -math.inf or (self.plan is not None and tolerance.met(self.low, self.high))


def highest(
    model: Model,
    criteria: Sequence[Criterion],
    chosen: list[int],
    tolerance: Tolerance,
    pool: list[Column],
    hints: Sequence[Question] = (),
    hopeless: float = math.inf,
) -> Found:
    """The highest level of `chosen[0]` on one model. No bound is sought once the gap is seen to exceed `hopeless`."""
    index, criteria = chosen[0], list(criteria)
    objective = criteria[index]
    if not objective.aversion and not isinstance(objective.measure, VaR):
        criteria[index] = replace(objective, limit=0.0)
        search = Search(model, criteria, chosen, tolerance, pool)
        search.begin(hints)
        if (
            search.best
            and hopeless < math.inf
            and model.bound(search.best.question) > search.low + hopeless * search.allowed
        ):
            return Found(search.best, search.low, math.inf, pool)
        high = search.bound()
        return Found(search.best, search.low, high, pool)

    # These payoffs tell levels apart only near their limit, so close in on the answer.
    totals = model.totals(index, bounding=True)
    plan, low, high = None, float(model.totals(index)[0]), float(totals[-1])
    for _ in range(100):
        criteria[index] = objective = replace(objective, limit=(low + high) / 2)
        small = min(tolerance.allowed(low, high) / 2, 1e-3 / abs(objective.aversion)) if objective.aversion else 1e-10
        search = Search(model, criteria, chosen, Tolerance(small, 0, 0), pool)
        search.begin([plan.question] if plan else hints)
        payoff, gap = search.bound(), high - low
        if search.best is None:
            return Found(None, -math.inf, payoff if payoff == -math.inf else high, pool)
        if (level := search.best.level(index)) > low or plan is None:
            plan, low = search.best, level
        high = max(min(high, objective.ceiling(payoff, totals)), low)
        if tolerance.met(low, high) or high - low > 0.9 * gap:
            break
    return Found(plan, low, high, pool)


class Planner:
    """Criterion 0 is the objective. Models are kept, so that other limits can be tried on them."""

    def __init__(self, process: Process, criteria: Sequence[Criterion]) -> None:
        self.process, self.criteria = process, criteria
        stationary = process.horizon is None and process.discount < 1 and all(each.linear for each in criteria)
        self.unrolling = None if stationary else Unrolling(process, criteria)
        self.cells = {0: 1, 1: 256, 2: 32}.get(len(self.unrolling.tracked), 12) if self.unrolling else 1
        self.negligible, self.gridded = 1e-3, False
        self.pool: list[Column] = []
        self.hints: list[Question] = []
        self.model = self.resolved() if self.unrolling else Stationary(process, criteria)

    def resolved(self, coins: bool = True, most_work: float = math.inf) -> Model:
        assert self.unrolling
        resolution = Resolution(self.unrolling, self.cells, self.negligible, _SPARE_WORK, coins)
        listed = resolution.listed()
        if listed is None and resolution.work > most_work:
            raise TooLarge("A finer grid is past the limit on work.")
        self.gridded = listed is None
        return listed or resolution.gridded()

    def solve(self, criteria: Sequence[Criterion], chosen: list[int], tolerance: Tolerance) -> Found:
        """`criteria` may differ from the planner's own in their limits."""
        best, first_gap, hurried = Found(), math.inf, True
        hints = [hint for hint in self.hints if hint.prices[chosen[0]] == 1 and chosen[0] == 0]
        for attempt in range(_MOST_REFINEMENTS + 1):
            hurried = hurried and attempt < _MOST_REFINEMENTS and not self.model.exact
            aim = replace(tolerance, relative=_EXACT_DIGITS) if self.model.exact else tolerance
            if self.model.exact and tolerance.absolute is not None:
                aim = tolerance.times(0.5)
            found = highest(self.model, criteria, chosen, aim, self.pool, hints, 1.0 if hurried else math.inf)
            better = found if found.low >= best.low else best
            best = replace(better, high=max(min(best.high, found.high), better.low))
            if found.plan:
                self.hints = hints = [found.plan.question]
            if best.settled(tolerance) or self.model.exact or attempt == _MOST_REFINEMENTS:
                break
            gap = self._gap(found)
            first_gap = gap if first_gap == math.inf else first_gap
            wanted = tolerance.allowed(found.low, found.low) if found.plan else math.nan
            progress.report_gap("Solving", first_gap, gap, wanted)
            if not self._refined(gap / wanted if found.plan else math.inf):
                if not hurried:
                    break
                hurried = False
        return best

    def _gap(self, found: Found) -> float:
        if found.high < math.inf or found.plan is None:
            return found.high - found.low
        return self.model.bound(found.plan.question) - found.plan.value

    def _refined(self, excess: float) -> bool:
        """Move to a model on which the gap should be `excess` times smaller, or as near that as can be afforded."""
        assert self.unrolling
        cells, negligible = self.cells, self.negligible
        most = 8 if len(self.unrolling.tracked) == 1 else 3
        factor = min(max(1.5 * max(excess, 1) ** 0.6, 2), most)
        for growth in dict.fromkeys((factor, 2)):
            self.cells = round(cells * growth) if self.gridded else cells
            self.negligible = max(negligible / (growth**2 if self.gridded else min(4 * max(excess, 1), 1e4)), 1e-14)
            try:
                self.model, self.pool = self.resolved(most_work=_MOST_WORK), []
                return True
            except TooLarge:
                self.cells, self.negligible = cells, negligible
        return False
