"""From what planners find to what users get: labels, units, and errors in place of unfinished answers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from riskmdp.errors import NotConverged, NotFinite, number
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.evar import EVaR
from riskmdp.measures.nested import Objective
from riskmdp.model.mdp import MDP
from riskmdp.planning.accuracy import INFINITE, Tolerance
from riskmdp.planning.plans import Plan, Unbounded
from riskmdp.planning.results import Distribution, Result
from riskmdp.policies.policy import Policy

Answer = TypeVar("Answer", Result, Distribution)

SIX_DIGITS, THREE_DIGITS, TWO_DIGITS = 1e-6, 1e-3, 1e-2


def tolerance(mdp: MDP, absolute: float | None, relative: float) -> Tolerance:
    if absolute is not None:
        absolute = number("tolerance", absolute, 1e-300, hint="It is the gap allowed between the bounds.")
    return Tolerance(absolute, relative, mdp.process.typical_reward)


def result(mdp: MDP, objective: Objective, plan: Plan, policy: Policy, wanted: Tolerance) -> Result:
    if plan.low > plan.high:  # rounding beyond its allowance; the crossing shows how far
        plan = replace(plan, low=2 * plan.high - plan.low, high=2 * plan.low - plan.high)
    value, other = (float(mdp.sign * bound) + 0.0 for bound in (plan.low, plan.high))
    values = None
    if plan.by_state is not None:
        acts = np.diff(mdp.process.at(0).first_row) > 0
        by_state = np.where(mdp.is_terminal, 0.0, np.where(acts, mdp.sign * plan.by_state[:-1], np.nan))
        values = pd.Series(by_state + 0.0, mdp.state_labels.index, name="value")
    bounds = min(value, other), max(value, other)
    return checked(Result(objective, value, bounds, policy, values, mdp.start, mdp.start_assumed), plan, wanted)


def checked(answer: Answer, plan: Plan, wanted: Tolerance) -> Answer:
    gap = plan.high - plan.low
    if wanted.met(plan.low, plan.high):
        return answer
    if not gap < INFINITE:
        raise NotConverged("No finite bounds could be proved. Give the model a horizon, or a lower discount.", answer)
    raise NotConverged(
        f"The gap is {gap:.3g}, and floating point, memory or the limit on work keeps it from reaching "
        f"{wanted.allowed(plan.low, plan.high):.3g}. Give a tolerance of {2 * gap:.1g} or more, or use this "
        f"error's .result, whose bounds hold: {answer!r}",
        answer,
    )


@contextmanager
def naming_loops(mdp: MDP, objective: object, own_states: bool = True) -> Iterator[None]:
    """Say in the user's terms why a total is not finite."""
    try:
        yield
    except Unbounded as endless:
        state = mdp.state_labels.values[endless.state] if own_states else None
        loop = f"a loop through state {state!r}" if own_states else "a loop"
        value = mdp.sign * endless.sign * math.inf
        if endless.sign > 0 and isinstance(objective, CVaR | EVaR) and 0 < objective.tail < 1:
            mean = "infinite" if value > 0 else "minus infinity"
            cause, value = (
                f"is {mean} on average, as {loop} gains without limit; {objective!r} needs a finite mean",
                math.nan,
            )
        elif endless.sign:
            verb = "goes on paying" if endless.sign > 0 else "goes on costing"
            cause = (
                f"is {'infinite' if value > 0 else 'minus infinity'} under {objective!r}: {loop} {verb} without limit"
            )
        else:
            cause = f"is undefined under {objective!r}: on {loop}, gains and losses can swing for ever"
        remedy = "Give a discount below 1 or a horizon, or a way to end the episode"
        milder = ", or take a milder measure" if endless.sign < 0 and not getattr(objective, "neutral", False) else ""
        raise NotFinite(f"The {mdp.total} {cause}. {remedy}{milder}.", state, value) from None
