"""`solve`, `evaluate` and `distribution`: the one place that picks an algorithm."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, NotConverged, number
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.nested import Nested, Objective
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.process import Process
from riskmdp.planning import atoms, budget, nested, product
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.budgeted import Budgeted
from riskmdp.planning.chain import Chain
from riskmdp.planning.results import Distribution, Result
from riskmdp.policies.binding import Binding
from riskmdp.policies.plain import as_policy, from_rows
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Budget

_SIX_DIGITS, _THREE_DIGITS, _TWO_DIGITS = 1e-6, 1e-3, 1e-2


@dataclass(frozen=True)
class _Bounds:
    low: float
    high: float
    by_state: np.ndarray | None = None


def solve(
    mdp: MDP,
    objective: Objective,
    *,
    subject_to: Sequence[Any] = (),
    deterministic: bool = False,
    tolerance: float | None = None,
) -> Result:
    """The best policy for an objective, with bounds that hold the optimum over all policies.

    `tolerance` is the gap allowed between the bounds. By default it is a millionth (for CVaR of the whole
    return, a thousandth) of the larger of the value and a typical reward. `NotConverged` is raised if the
    gap cannot be closed.
    """
    if subject_to:
        from riskmdp.planning import constrained

        return constrained.solve(checked_model(mdp), objective, subject_to, tolerance, deterministic)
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


def evaluate(
    mdp: MDP, policy: Any, objective: Objective, *, of: str | None = None, tolerance: float | None = None
) -> Result:
    """What a policy gets under an objective, with bounds.

    The policy is a solved one, `{state: action}`, `{state: {action: probability}}`, a list of those by step,
    or "uniform". Its coin flips count as risk. The default gap is as for `solve`, except that it is always a
    thousandth for a policy with a budget.
    """
    measure = _stepwise(mdp, objective)
    binding = _bound(mdp, policy, of)
    mdp, policy = binding.mdp, binding.policy
    wanted = _tolerance(mdp, tolerance, _SIX_DIGITS if measure and not policy.budget else _THREE_DIGITS)
    if policy.budget and measure:
        bounds = _Bounds(*Budgeted(Chain.of(binding), wanted).nested(measure))
    elif measure:
        process, defined = _followed(binding)
        found = nested.solve(process, measure, wanted)
        by_state = None if defined is None else np.where(np.append(defined, True), found.low_by_state, np.nan)
        bounds = _Bounds(found.low, found.high, by_state)
    else:
        assert isinstance(objective, CVaR)
        bounds = _evaluate_cvar(binding, objective.tail, wanted)
    return _checked(_result(mdp, objective, bounds, policy), bounds, wanted)


def _bound(mdp: MDP, policy: Any, of: str | None) -> Binding:
    """The policy on the model or, with `of`, on a copy that pays that signal."""
    policy = as_policy(checked_model(mdp), policy)
    if of is None or of == mdp.pays:
        return Binding(mdp, policy)
    if of not in mdp.signals:
        raise InputError(f"The model has no signal {of!r}. Use one of {[mdp.pays, *mdp.signals]}.")
    if policy.budget:
        raise InputError(f"A policy with a budget is evaluated on the {mdp.pays} alone, not on {of!r}.")
    paying = copy.copy(mdp)
    paying.pays, paying.sign = of, -1.0 if of == "cost" else 1.0
    paying.process = mdp.process.paying(paying.sign * mdp.outcomes.signals[of])
    return Binding(paying, policy)


def _followed(binding: Binding) -> tuple[Process, np.ndarray | None]:
    """What a policy with no budget leaves of the process and, if its states are the model's, which are defined."""
    if binding.needs_product:
        return product.chain(binding), None
    chain = Chain.of(binding)
    return chain.process, chain.defined()


def distribution(mdp: MDP, policy: Any, *, of: str | None = None, tolerance: float | None = None) -> Distribution:
    """The distribution of a policy's return, computed rather than sampled.

    Small cases come out exact. Otherwise its `error` is at most `tolerance`: by default a thousandth (for a
    policy with a budget, a hundredth) of the larger of the mean and a typical reward.
    """
    binding = _bound(mdp, policy, of)
    mdp = binding.mdp
    if binding.policy.budget:
        wanted = _tolerance(mdp, tolerance, _TWO_DIGITS)
        outcomes, probabilities, error = Budgeted(Chain.of(binding), wanted).distribution()
    else:
        wanted = _tolerance(mdp, tolerance, _THREE_DIGITS)
        aim = wanted.times(0.1) if tolerance is None else wanted  # for a smoother histogram
        found = budget.Shortfall(_followed(binding)[0], atoms.FINEST_TAIL, aim, atoms.judge).enclose()
        (outcomes, probabilities), error = atoms.of(found.upper), found.gap
    mean, order = outcomes @ probabilities, slice(None, None, int(mdp.sign))
    result = Distribution(mdp.sign * outcomes[order] + 0.0, probabilities[order].copy(), error, mdp.sign < 0)
    return _checked(result, _Bounds(mean, mean + error), wanted)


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


def _evaluate_cvar(binding: Binding, tail: float, wanted: Tolerance) -> _Bounds:
    def best(process: Process, tolerance: Tolerance) -> budget.Enclosure:
        return budget.Shortfall(process, tail, tolerance, budget.cvar_judge(tail)).enclose()

    if binding.policy.budget:
        model = binding.mdp.process
        return _Bounds(*Budgeted(Chain.of(binding), wanted).cvar(tail, lambda tolerance: best(model, tolerance).high))
    found = best(_followed(binding)[0], wanted)
    return _Bounds(found.low, found.high)


def _solve_by_budget(mdp: MDP, tail: float, wanted: Tolerance) -> tuple[_Bounds, Policy]:
    process = mdp.process
    shortfall = budget.Shortfall(process, tail, wanted, budget.cvar_judge(tail))
    found = shortfall.enclose(with_policy=True)
    first_piece, edge, rows = budget.joined(found.pieces)
    policy = from_rows(mdp, rows, mdp.horizon, first_piece=first_piece, edge=edge)
    # The best budget is often exactly what is safe, so begin a trifle lower, where rounding cannot matter.
    trifle = shortfall.slack * process.duration / tail
    achieved = found.upper.cvar_by_knot(tail)
    best = found.upper.knot[achieved >= achieved.max() - trifle / 4]
    starts = np.unique(best[np.linspace(0, len(best) - 1, 5).round().astype(int)])
    starts = starts[np.append(True, np.diff(starts) > 1000 * trifle)] - trifle / 2
    policies = [replace(policy, memory=Budget(float(start), mdp.discount or 1.0)) for start in starts]

    def mean(candidate: Policy) -> float:
        histories = Budgeted(Chain.of(Binding(mdp, candidate)), wanted).histories
        return histories.outcomes @ histories.probabilities

    return _Bounds(found.low, found.high), max(policies, key=mean) if len(policies) > 1 else policies[0]


def _result(mdp: MDP, objective: Objective, bounds: _Bounds, policy: Policy) -> Result:
    value, other = (float(mdp.sign * bound) + 0.0 for bound in (bounds.low, bounds.high))
    values = None
    if bounds.by_state is not None:
        by_state = np.where(mdp.is_terminal, 0.0, mdp.sign * bounds.by_state[:-1])
        values = pd.Series(by_state + 0.0, mdp.state_labels.index, name="value")
    return Result(
        objective, value, (min(value, other), max(value, other)), policy, values, mdp.start, mdp.start_assumed
    )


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
