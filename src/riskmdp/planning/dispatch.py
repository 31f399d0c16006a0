"""`solve`, `evaluate` and `distribution`: the one place that picks an algorithm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, NotConverged, TooLarge, number
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.nested import Nested, Objective
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.process import Process
from riskmdp.planning import atoms, budget, nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.chain import chain
from riskmdp.planning.results import Distribution, Result
from riskmdp.planning.unroll import Unrolling
from riskmdp.policies.binding import Binding
from riskmdp.policies.plain import as_policy, from_rows
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Budget

_SIX_DIGITS, _THREE_DIGITS = 1e-6, 1e-3
_SAMPLES = (1_000, 4_000, 16_000, 64_000, 256_000, 1_000_000)


@dataclass(frozen=True)
class _Bounds:
    low: float
    high: float
    by_state: np.ndarray | None = None


Found = TypeVar("Found", _Bounds, budget.Enclosure)


def solve(mdp: MDP, objective: Objective, *, tolerance: float | None = None) -> Result:
    """The best policy for an objective, with bounds that hold the optimum over all policies.

    `tolerance` is the gap allowed between the bounds. By default it is a millionth (for CVaR of the whole
    return, a thousandth) of the larger of the value and a typical reward. `NotConverged` is raised if the
    gap cannot be closed.
    """
    measure = _stepwise(mdp, objective)
    wanted = _tolerance(mdp, tolerance, _SIX_DIGITS if measure else _THREE_DIGITS)
    if measure is None:
        assert isinstance(objective, CVaR)
        bounds, policy = _solve_by_budget(mdp, objective.tail, wanted)
    else:
        found = nested.solve_with_best_mean(mdp.process, measure, wanted)
        bounds = _Bounds(found.low, found.high, found.low_by_state)
        policy = from_rows(mdp, found.choice, mdp.horizon)
    return _checked(_result(mdp, objective, bounds, policy), bounds, wanted)


def evaluate(mdp: MDP, policy: Any, objective: Objective, *, tolerance: float | None = None) -> Result:
    """What a policy gets under an objective, with bounds.

    The policy is a solved one, `{state: action}`, `{state: {action: probability}}`, a list of those by step,
    or "uniform". Its coin flips count as risk. The default gap is as for `solve`, except that it is always a
    thousandth for a policy with a budget.
    """
    measure = _stepwise(mdp, objective)
    binding = Binding(mdp, as_policy(mdp, policy))
    wanted = _tolerance(mdp, tolerance, _SIX_DIGITS if measure and not binding.policy.memory else _THREE_DIGITS)

    def bound(process: Process, adversarial: bool) -> _Bounds:
        if measure is None:
            assert isinstance(objective, CVaR)
            judge = budget.cvar_judge(objective.tail)
            enclosure = budget.Shortfall(process, objective.tail, wanted, judge, adversarial).enclose()
            return _Bounds(enclosure.low, enclosure.high)
        return _nested_bounds(process, measure, wanted, adversarial)

    if binding.policy.memory is None:
        process, defined = chain(binding)
        bounds = bound(process, False)
        if bounds.by_state is not None:
            bounds.by_state[:-1][~defined] = np.nan
    else:
        bounds = _refined(binding, bound, wanted, _SAMPLES[2:] if measure else _SAMPLES)
    return _checked(_result(mdp, objective, bounds, binding.policy), bounds, wanted)


def distribution(mdp: MDP, policy: Any, *, tolerance: float | None = None) -> Distribution:
    """The distribution of a policy's return, computed rather than sampled.

    Small cases come out exact. Otherwise its `error` is at most `tolerance`: by default a thousandth of the
    larger of the mean and a typical reward.
    """
    binding = Binding(checked_model(mdp), as_policy(mdp, policy))
    wanted = _tolerance(mdp, tolerance, _THREE_DIGITS)

    def enclose(process: Process, adversarial: bool) -> budget.Enclosure:
        aim = wanted if adversarial or tolerance is not None else wanted.times(0.1)  # for a smoother histogram
        return budget.Shortfall(process, atoms.FINEST_TAIL, aim, atoms.judge, adversarial).enclose()

    if binding.policy.memory is None:
        found = enclose(chain(binding)[0], False)
    else:
        found = _refined(binding, enclose, wanted, _SAMPLES)
    outcomes, probabilities = (array[:: int(mdp.sign)].copy() for array in atoms.of(found.upper))
    result = Distribution(mdp.sign * outcomes + 0.0, probabilities, found.high - found.low, mdp.sign < 0)
    return _checked(result, _Bounds(found.low, found.high), wanted)


def _stepwise(mdp: MDP, objective: Any) -> Measure | None:
    """The measure to apply at each step, if that gives the objective."""
    checked_model(mdp)
    if isinstance(objective, Nested):
        return objective.measure
    if not isinstance(objective, Measure):
        raise InputError(f"The objective must be Mean(), CVaR(tail) or Nested(...), not {objective!r}.")
    if objective.neutral or objective == CVaR(0):
        return objective
    if not isinstance(objective, CVaR):
        raise InputError(f"{objective!r} of the whole return is not supported. Use Nested({objective!r}).")
    return None


def _tolerance(mdp: MDP, absolute: float | None, relative: float) -> Tolerance:
    if absolute is not None and (absolute := number("tolerance", absolute, 0)) == 0:
        raise InputError("tolerance must be above 0. It is the gap allowed between the bounds.")
    return Tolerance(absolute, relative, mdp.process.typical_reward)


def _nested_bounds(process: Process, measure: Measure, wanted: Tolerance, adversarial: bool) -> _Bounds:
    if not adversarial:
        found = nested.solve(process, measure, wanted)
        return _Bounds(found.low, found.high, found.low_by_state)
    worst, best = (nested.solve(process, measure, wanted.times(1e-3), sense) for sense in (-1.0, 1.0))
    return _Bounds(worst.low, best.high)


def _refined(
    binding: Binding, bound: Callable[[Process, bool], Found], wanted: Tolerance, samples: tuple[int, ...]
) -> Found:
    """Bounds for a policy with a budget, from ever finer unrollings."""
    found = bound(Unrolling(binding, samples[0]).process(), True)
    for count in samples[1:]:
        if wanted.met(found.low, found.high):
            break
        try:
            unrolling = Unrolling(binding, count)
            found = bound(unrolling.process(), True)
        except TooLarge:
            break
        if unrolling.complete:
            break
    return found


def _solve_by_budget(mdp: MDP, tail: float, wanted: Tolerance) -> tuple[_Bounds, Policy]:
    process = mdp.process
    shortfall = budget.Shortfall(process, tail, wanted, budget.cvar_judge(tail))
    found = shortfall.enclose(with_policy=True)
    first_piece, edge, rows = budget.joined(found.pieces)
    policy = from_rows(mdp, rows, mdp.horizon, first_piece=first_piece, edge=edge)
    low, high = process.return_range
    # The best budget is often exactly what is safe, so begin a trifle lower, where rounding cannot matter.
    trifle = shortfall.slack * process.duration / tail
    achieved = budget.cvar_by_budget(found.upper, tail)
    best = found.upper.knot[achieved >= achieved.max() - trifle / 4]
    starts = np.unique(best[np.linspace(0, len(best) - 1, 5).round().astype(int)])
    starts = starts[np.append(True, np.diff(starts) > 1000 * trifle)] - trifle / 2
    policies = [
        replace(policy, memory=Budget(float(start), mdp.discount or 1.0, min(low, float(start)), max(high, float(start))))
        for start in starts
    ]

    def mean(candidate: Policy) -> float:
        return _nested_bounds(Unrolling(Binding(mdp, candidate), _SAMPLES[0]).process(), Mean(), wanted, True).low

    return _Bounds(found.low, found.high), max(policies, key=mean) if len(policies) > 1 else policies[0]


def _result(mdp: MDP, objective: Objective, bounds: _Bounds, policy: Policy) -> Result:
    value, other = mdp.sign * bounds.low + 0.0, mdp.sign * bounds.high + 0.0
    values = None
    if bounds.by_state is not None:
        values = pd.Series(mdp.sign * bounds.by_state[:-1] + 0.0, mdp.state_labels.index, name="value")
    return Result(objective, value, (min(value, other), max(value, other)), policy, values, mdp.start, mdp.start_assumed)


Answer = TypeVar("Answer", Result, Distribution)


def _checked(answer: Answer, bounds: _Bounds, wanted: Tolerance) -> Answer:
    gap = bounds.high - bounds.low
    if wanted.met(bounds.low, bounds.high):
        return answer
    raise NotConverged(
        f"The gap is {gap:.3g}, and floating point, memory or the limit on work keeps it from reaching "
        f"{wanted.allowed(bounds.low, bounds.high):.3g}. Give a tolerance of {2 * gap:.1g} or more, or use this "
        f"error's .result, whose bounds hold: {answer!r}",
        answer,
    )
