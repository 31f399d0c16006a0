"""`solve` and `sweep`: constraints in the user's terms, and answers in them."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, NotConverged, number
from riskmdp.measures.var import VaR
from riskmdp.model.mdp import MDP
from riskmdp.planning import answers, plans
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.answers import THREE_DIGITS
from riskmdp.planning.constrained.constraints import Infeasible, checked_constraints
from riskmdp.planning.constrained.criteria import NOISE, Criterion, criteria_for
from riskmdp.planning.constrained.deterministic import without_coins
from riskmdp.planning.constrained.generation import Generation, Plan
from riskmdp.planning.constrained.highest import Found
from riskmdp.planning.constrained.planner import Planner
from riskmdp.planning.constrained.results import ConstrainedResult, LimitFrontier
from riskmdp.planning.constrained.search import Search
from riskmdp.runtime import progress

_DEFAULT_LIMITS = 11
_WORK_ON_BEST_LEVEL = 3e8


class _Problem:
    def __init__(self, mdp: MDP, objective: Any, subject_to: Any, tolerance: float | None) -> None:
        self.mdp, self.objective, self.constraints = mdp, objective, checked_constraints(subject_to)
        if not self.constraints:
            raise InputError("Give a constraint, such as subject_to=[AtLeast(CVaR(0.1), 2.0)].")
        self.criteria = criteria_for(mdp, objective, self.constraints)
        self.wanted = replace(answers.tolerance(mdp, tolerance, THREE_DIGITS), typical_reward=self.criteria[0].typical)
        self.planner = Planner(mdp.process, self.criteria)

    def with_first_limit(self, limit: float) -> "_Problem":
        """It shares the planner, and so the plans found so far."""
        changed = copy.copy(self)
        changed.constraints = (replace(self.constraints[0], limit=limit), *self.constraints[1:])
        changed.criteria = criteria_for(self.mdp, self.objective, changed.constraints)
        return changed

    def optimum(self, chosen: Sequence[int] | None = None) -> Found:
        return self.planner.solve(self.criteria, list(chosen or range(len(self.criteria))), self.wanted)

    def reach(self, index: int, subject_to: Sequence[int]) -> Found:
        """The best level of one constraint."""
        criterion = self.criteria[index]
        size = min(criterion.typical, abs(criterion.limit) or math.inf)
        wanted = Tolerance(None, THREE_DIGITS, size)
        return self.planner.solve(self.criteria, [index, *subject_to], wanted, _WORK_ON_BEST_LEVEL)

    def infeasible(self) -> Infeasible:
        for index in range(1, len(self.criteria)):
            found, constraint = self.reach(index, range(1, index)), self.constraints[index - 1]
            if found.low < (limit := self.criteria[index].limit) - NOISE * abs(limit):
                break
        best, others = constraint.sign * found.low + 0.0, " while those before it are met" * (index > 1)
        ease = "Lower" if constraint.sign > 0 else "Raise"
        message = f"No policy meets {constraint!r}{others}. The best attainable level is {best:.7g}. {ease} the limit."
        return Infeasible(message, best, constraint)

    def checked(self, found: Found) -> ConstrainedResult:
        """The result, if its bounds are close enough."""
        if found.plan is None:
            raise NotConverged(
                "No policy was found that surely meets the constraints, nor was it shown that none does: a limit is "
                "too near the best attainable level for the limit on work. Ease it a little."
            )
        answers.checked(result := self.result(found.plan, found.high), plans.Plan(found.low, found.high), self.wanted)
        return result

    def result(self, plan: Plan, high: float) -> ConstrainedResult:
        mdp, model = self.mdp, plan.model
        low, *levels = (plan.level(index) for index in range(len(self.criteria)))
        value, other = mdp.sign * low + 0.0, mdp.sign * max(high, low) + 0.0
        for level, each, constraint in zip(levels, self.criteria[1:], self.constraints, strict=True):
            if level < _floor(each):
                raise NotConverged(f"{constraint!r} is missed by a rounding error. Ease it a little.")
        # A level that is the limit but for rounding is given as the limit.
        levels = [
            each.sign * max(level, each.limit) + 0.0 for level, each in zip(levels, self.criteria[1:], strict=True)
        ]
        policy = model.policy(mdp, [model.table(column) for column in plan.columns], plan.weights)
        bounds = (min(value, other), max(value, other))
        general = (self.objective, value, bounds, policy, None, mdp.start, mdp.start_assumed)
        return ConstrainedResult(*general, self.constraints, tuple(levels), _shadow_prices(plan, low), 0.0)

    def deterministic(self, found: Found) -> ConstrainedResult:
        mixed, plan, pool = self.checked(found), found.plan, found.pool
        assert plan
        if plan.model.flips_coins and found.fineness:
            model, pool = self.planner.resolved(found.fineness, coins=False), []
            chosen = list(range(len(self.criteria)))
            plan = Search(Generation(model, plan.question.criteria, chosen, self.wanted, pool), [plan.question]).best
        if plan is None or (plan := without_coins(plan, pool)) is None:
            raise NotConverged(
                "No deterministic policy was found that meets all the constraints; there may be none. Ease a limit, "
                f"or use this error's .result, whose policy randomises: {mixed!r}",
                mixed,
            )
        result = self.result(plan, found.high)
        given_up = max(self.mdp.sign * (mixed.value - result.value), 0.0)
        return replace(result, shadow_prices=mixed.shadow_prices, given_up=given_up)


def _floor(criterion: Criterion) -> float:
    return criterion.limit - 100 * NOISE * max(abs(criterion.limit), criterion.typical)


def _shadow_prices(plan: Plan, level: float) -> tuple[float, ...]:
    objective, *criteria = plan.question.criteria
    slope = math.exp(min(max(-objective.aversion * (level - objective.limit), -600), 600))
    return tuple(
        math.nan if isinstance(objective.measure, VaR) or (price and each.measure == VaR(0)) else price / slope
        for price, each in zip(plan.shadow_prices[1:], criteria, strict=True)
    )


def solve(
    mdp: MDP, objective: Any, subject_to: Any, tolerance: float | None = None, deterministic: bool = False
) -> ConstrainedResult:
    """The best policy that meets the constraints. Raises `Infeasible` if none does."""
    problem = _Problem(mdp, objective, subject_to, tolerance)
    found = problem.optimum()
    if found.infeasible:
        raise problem.infeasible()
    return problem.deterministic(found) if deterministic else problem.checked(found)


def sweep(
    mdp: MDP, objective: Any, subject_to: Any, limits: Any = None, tolerance: float | None = None
) -> LimitFrontier:
    """`solve` at each of some limits of the first constraint: by default, over the range in which it binds."""
    problem = _Problem(mdp, objective, subject_to, tolerance)
    swept, rows, results = problem.constraints[0], [], []
    limits = _binding_limits(problem) if limits is None else _checked_limits(limits)
    for position, limit in enumerate(limits):
        limited = problem.with_first_limit(limit)
        found = limited.optimum()
        results.append(result := None if found.infeasible else limited.checked(found))
        numbers = (result.value, *result.bounds, result.levels[0], result.shadow_prices[0]) if result else [np.nan] * 5
        rows.append((limit, result is not None, *numbers, result.policy if result else None))
        progress.report("Sweeping the limit", (position + 1) / len(limits))
    table = pd.DataFrame(rows, columns=["limit", "feasible", "value", "low", "high", "level", "shadow_price", "policy"])
    names = f"{objective!r} of the {mdp.total}", f"{swept.measure!r} of {swept.signal(mdp)}"
    return LimitFrontier(swept, results, table, *names)


def _checked_limits(limits: Any) -> list[float]:
    if isinstance(limits, str) or not np.iterable(limits) or not (limits := list(limits)):
        raise InputError(f"limits must be a list of one or more numbers, not {limits!r}.")
    return [number("Each limit", limit) for limit in limits]


def _binding_limits(problem: _Problem) -> list[float]:
    others, first = range(2, len(problem.criteria)), problem.constraints[0]
    free = problem.optimum([0, *others])
    if free.plan is None:
        raise problem.infeasible()
    loosest, tightest = free.plan.level(1), problem.reach(1, others)
    # Where totals are rounded, the very end of the range cannot be certified.
    end = tightest.low - (0 if problem.planner.model.exact else 0.02 * (tightest.low - loosest))
    return np.unique(first.sign * np.linspace(loosest, max(end, loosest), _DEFAULT_LIMITS) + 0.0).tolist()
