"""`solve`, `evaluate` and `distribution`: the one place that picks an algorithm."""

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
from riskmdp.planning import atoms, budget, nested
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
    chain = Chain.of(Binding(mdp, as_policy(mdp, policy)))
    policy = chain.binding.policy
    wanted = _tolerance(mdp, tolerance, _SIX_DIGITS if measure and not policy.memory else _THREE_DIGITS)
    if measure is None:
        assert isinstance(objective, CVaR)
        bounds = _evaluate_cvar(chain, objective.tail, wanted)
    elif policy.memory:
        bounds = _Bounds(*Budgeted(chain, wanted).nested(measure))
    else:
        defined = np.append(chain.defined(), True)
        found = nested.solve(chain.process, measure, wanted)
        bounds = _Bounds(found.low, found.high, np.where(defined, found.low_by_state, np.nan))
    return _checked(_result(mdp, objective, bounds, policy), bounds, wanted)


def distribution(mdp: MDP, policy: Any, *, tolerance: float | None = None) -> Distribution:
    """The distribution of a policy's return, computed rather than sampled.

    Small cases come out exact. Otherwise its `error` is at most `tolerance`: by default a thousandth (for a
    policy with a budget, a hundredth) of the larger of the mean and a typical reward.
    """
    chain = Chain.of(Binding(checked_model(mdp), as_policy(mdp, policy)))
    if chain.binding.policy.memory:
        wanted = _tolerance(mdp, tolerance, _TWO_DIGITS)
        outcomes, probabilities, error = Budgeted(chain, wanted).distribution()
    else:
        chain.defined()
        wanted = _tolerance(mdp, tolerance, _THREE_DIGITS)
        aim = wanted.times(0.1) if tolerance is None else wanted  # for a smoother histogram
        found = budget.Shortfall(chain.process, atoms.FINEST_TAIL, aim, atoms.judge).enclose()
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


def _evaluate_cvar(chain: Chain, tail: float, wanted: Tolerance) -> _Bounds:
    def best(process: Process, tolerance: Tolerance) -> budget.Enclosure:
        return budget.Shortfall(process, tail, tolerance, budget.cvar_judge(tail)).enclose()

    if chain.binding.policy.memory:
        model = chain.binding.mdp.process
        return _Bounds(*Budgeted(chain, wanted).cvar(tail, lambda tolerance: best(model, tolerance).high))
    chain.defined()
    found = best(chain.process, wanted)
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
