"""`solve`, `evaluate` and `distribution`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskmdp.errors import InputError
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.mean import Mean
from riskmdp.measures.nested import Nested, Objective
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.process import Process
from riskmdp.planning import answers, atoms, forward, methods, product
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.answers import SIX_DIGITS, THREE_DIGITS, TWO_DIGITS
from riskmdp.planning.budgeted import Budgeted
from riskmdp.planning.chain import Chain
from riskmdp.planning.following import steps_to_follow
from riskmdp.planning.plans import Plan, Rules
from riskmdp.planning.results import Distribution, Result
from riskmdp.policies.binding import Binding
from riskmdp.policies.modes import Modes
from riskmdp.policies.plain import as_policy, from_rows
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Budget


def solve(
    mdp: MDP,
    objective: Objective,
    *,
    subject_to: Sequence[Any] = (),
    deterministic: bool = False,
    tolerance: float | None = None,
) -> Result:
    """The best policy for an objective, with bounds that hold the optimum over all policies.

    `tolerance` is the gap allowed between the bounds. By default it is a millionth of the larger of the value
    and a typical reward for mean, nested and entropic objectives, and a thousandth for the others.
    `NotConverged` is raised if the gap cannot be closed.

    `subject_to` lists `AtLeast` and `AtMost` constraints. The policy then randomises, unless `deterministic`.
    """
    if subject_to:
        from riskmdp.planning import constrained

        return constrained.solve(checked_model(mdp), objective, subject_to, tolerance, deterministic)
    return solve_all(mdp, [objective], tolerance)[0]


def solve_all(mdp: MDP, objectives: Sequence[Objective], tolerance: float | None) -> list[Result]:
    """A result for each objective. Policies that share their rules share their arrays."""
    simplest = [methods.simplest(checked_model(mdp).process, objective) for objective in objectives]
    wanted = [_tolerance(mdp, objective, tolerance) for objective in simplest]
    with answers.naming_loops(mdp, objectives[0] if len(objectives) == 1 else objectives):
        plans = methods.plans(mdp.process, simplest, wanted, with_policy=True)
    policies = {rules: _policy(mdp, rules) for rules in {plan.rules for plan in plans} if rules}
    return [
        answers.result(mdp, objective, plan, _opened(mdp, policies[plan.rules], plan.budgets), gap)
        for objective, plan, gap in zip(objectives, plans, wanted, strict=True)
        if plan.rules
    ]


def evaluate(
    mdp: MDP, policy: Any, objective: Objective, *, of: str | None = None, tolerance: float | None = None
) -> Result:
    """What a policy gets under an objective, with bounds.

    The policy is a solved one, `{state: action}`, `{state: {action: probability}}`, a list of those by step,
    or "uniform". Its coin flips count as risk. `of` names a further signal to add up in place of the reward;
    its low tail is the bad one, unless it is called "cost". The default gap is as for `solve`, except that it
    is always a thousandth for a policy with a budget.
    """
    binding = _bound(mdp, policy, of)
    mdp = binding.mdp
    if binding.policy.budget:
        simplest, wanted = methods.simplest(mdp.process, objective), answers.tolerance(mdp, tolerance, THREE_DIGITS)
        budgeted = Budgeted(Chain.of(binding), wanted, mean_only=simplest == Nested(Mean()))

        def optimum(gap: Tolerance) -> float:
            return methods.plans(mdp.process, [simplest], [gap], with_policy=False)[0].high

        with answers.naming_loops(mdp, objective):
            bounds = (
                budgeted.nested(simplest.measure) if isinstance(simplest, Nested) else budgeted.whole(simplest, optimum)
            )
        return answers.result(mdp, objective, Plan(*bounds), binding.policy, wanted)
    if checking := _checker(binding):
        wanted = answers.tolerance(mdp, tolerance, THREE_DIGITS)
        if found := checking.bounds(binding, objective, wanted):
            return answers.result(mdp, objective, Plan(*found), binding.policy, wanted)
    process, defined = _followed(binding)
    simplest = methods.simplest(process, objective)
    wanted = _tolerance(mdp, simplest, tolerance)
    with answers.naming_loops(mdp, objective, own_states=defined is not None):
        (plan,) = methods.plans(process, [simplest], [wanted], with_policy=False)
    known = (
        None if defined is None or plan.by_state is None else np.where(np.append(defined, True), plan.by_state, np.nan)
    )
    return answers.result(mdp, objective, replace(plan, by_state=known), binding.policy, wanted)


def distribution(mdp: MDP, policy: Any, *, of: str | None = None, tolerance: float | None = None) -> Distribution:
    """The distribution of a policy's return, computed rather than sampled.

    Small cases come out exact. Otherwise its `error` is at most `tolerance`: by default a thousandth (for a
    policy with a budget, a hundredth) of the larger of the mean and a typical reward.
    """
    binding = _bound(mdp, policy, of)
    mdp = binding.mdp
    wanted = answers.tolerance(mdp, tolerance, TWO_DIGITS if binding.policy.budget else THREE_DIGITS)
    if binding.policy.budget:
        outcomes, probabilities, error = Budgeted(Chain.of(binding), wanted).distribution()
    elif checking := _checker(binding):
        outcomes, probabilities, error = checking.atoms(binding, wanted)
    else:
        process, defined = _followed(binding)
        with answers.naming_loops(mdp, "this policy", own_states=defined is not None):
            outcomes, probabilities, error = atoms.of(process, wanted, smooth=tolerance is None)
    mean, order = outcomes @ probabilities, slice(None, None, int(mdp.sign))
    found = Distribution(mdp.sign * outcomes[order] + 0.0, probabilities[order].copy(), error, mdp.sign < 0)
    return answers.checked(found, Plan(mean, mean + error), wanted)


def _tolerance(mdp: MDP, simplest: Objective, absolute: float | None) -> Tolerance:
    return answers.tolerance(mdp, absolute, SIX_DIGITS if isinstance(simplest, Nested | Entropic) else THREE_DIGITS)


def _policy(mdp: MDP, rules: Rules) -> Policy:
    policy = from_rows(mdp, rules.rows, rules.steps, **rules.pieces)
    return replace(policy, settles=rules.steps is not None and mdp.horizon is None)


def _opened(mdp: MDP, policy: Policy, budgets: Sequence[float]) -> Policy:
    """The policy with an opening budget: of several that are equally safe, the one with the best mean."""
    policies = [replace(policy, memory=Budget(budget, mdp.discount or 1.0)) for budget in budgets] or [policy]
    if len(policies) == 1:
        return policies[0]
    chain = Chain.of(Binding(mdp, policies[0]))
    steps = steps_to_follow(mdp.process, 1e-6 * mdp.process.typical_reward)
    runs = [forward.follow(chain, np.array([budget]), steps, 2000) for budget in budgets]
    return policies[int(np.argmax([run.outcomes @ run.probabilities for run in runs]))]


def _bound(mdp: MDP, policy: Any, of: str | None) -> Binding:
    """The policy on the model or, with `of`, on a copy that pays that signal."""
    policy = as_policy(checked_model(mdp), policy)
    if of is None or of == mdp.pays:
        return Binding(mdp, policy)
    paid = mdp.signal(of)
    if policy.budget:
        raise InputError(f"A policy with a budget is evaluated on the {mdp.pays} alone, not on {of!r}.")
    paying = copy.copy(mdp)
    paying.pays, paying.sign = of, -1.0 if of == "cost" else 1.0
    paying.process = mdp.process.paying(paying.sign * paid)
    return Binding(paying, policy)


def _checker(binding: Binding) -> Any:
    """The module that evaluates a discounted constrained policy, whose totals are too many to join the state."""
    if not isinstance(binding.policy.memory, Modes):
        return None
    from riskmdp.planning.constrained import checking

    return checking if checking.serves(binding) else None


def _followed(binding: Binding) -> tuple[Process, np.ndarray | None]:
    """What a policy with no budget leaves of the process and, if its states are the model's, which are defined."""
    if binding.needs_product:
        return product.chain(binding), None
    chain = Chain.of(binding)
    return chain.process, chain.defined()
