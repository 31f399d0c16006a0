"""What a learner answers, put in the forms that are played and scored."""

from operator import is_not
from typing import Any

import numpy as np

from riskmdp.errors import InputError, count
from riskmdp.learning.budgets import BudgetTable
from riskmdp.learning.protocol import Mixture, Plan, Task
from riskmdp.model import ragged
from riskmdp.model.chances import chances, normalised
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.policies.plain import as_policy
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Decisions

Playable = Policy | BudgetTable


def outline(task: Task) -> MDP:
    """A model with the task's choices, each of which ends the episode and pays nothing."""
    allowed = task.allowed if task.by_step else task.allowed[:1]
    step, state, action = np.nonzero(allowed)
    nothing, first_step = np.zeros(len(step)), 0 if task.by_step else None
    columns = (state, action, state, nothing + 1, {task.signals[0]: nothing}, nothing == 0, step, first_step)
    return MDP(Outcomes(task.states, task.actions, *columns), horizon=task.horizon)


class Reader:
    """Checks a learner's answers. One that is the same as the last gives the same object, which spares scoring."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._acts = np.asarray(task.allowed.any(axis=2))
        self._mixture = Mixture([], [])
        self._outline: MDP | None = None
        self._last: tuple[Any, Any] = (None, None)

    def plan(self, answer: Any) -> Plan:
        plan = answer if isinstance(answer, Plan) else Plan(answer)
        episodes = 1 if plan.episodes == 1 else count("A plan's episodes", plan.episodes)
        return Plan(self.policy(plan.policy), episodes, plan.notes)

    def policy(self, given: Any) -> Playable | Mixture:
        if not isinstance(given, Mixture):
            return self._single(given)
        weights = chances(given.weights, "A mixture's weights")
        if len(weights) != len(given.policies):
            raise InputError(f"A mixture has {len(given.policies)} policies and {len(weights)} weights. Give one each.")
        mixture, last = Mixture([self._single(policy) for policy in given.policies], weights.tolist()), self._mixture
        if mixture.weights != last.weights or any(map(is_not, mixture.policies, last.policies)):
            self._mixture = mixture
        return self._mixture

    def _single(self, given: Any) -> Playable:
        if isinstance(given, Policy | BudgetTable):
            return given
        if isinstance(given, np.ndarray):
            policy = self._from_choices(given) if given.dtype.kind in "iu" else self._from_chances(given)
        else:
            self._outline = self._outline or outline(self.task)
            policy = as_policy(self._outline, given)
        key = [part.tobytes() for part in (policy.decisions if isinstance(policy, Policy) else policy[:1])]
        if key != self._last[0]:
            self._last = (key, policy)
        return self._last[1]

    def _from_choices(self, given: np.ndarray) -> BudgetTable:
        allowed = self.task.allowed
        action = _by_step(given, allowed.shape[:2], "actions")
        within = np.clip(action, 0, allowed.shape[2] - 1).astype(np.int32)
        acts = self._acts
        wrong = (within != action) | ~np.take_along_axis(allowed, within[:, :, None], 2)[:, :, 0]
        self._refuse(wrong & acts, "an action that task.allowed rules out")
        return BudgetTable(np.ascontiguousarray(np.where(acts, within, np.int32(-1))[:, :, None]))

    def _from_chances(self, given: np.ndarray) -> Policy:
        task, acts = self.task, self._acts
        weight = np.where(acts[:, :, None], _by_step(given, task.allowed.shape, "probabilities"), 0.0)
        self._refuse((~(weight >= 0)).any(axis=2), "a probability that is negative or not a number")
        self._refuse(((weight > 0) & ~task.allowed).any(axis=2), "an action that task.allowed rules out")
        weight[~acts, 0] = 1
        step, state, action = np.nonzero(weight)
        self._refuse(~weight.any(axis=2), "probabilities that do not add up to 1")
        first = ragged.offsets(np.count_nonzero(weight, axis=2).ravel())
        weights, wrong = normalised(weight[step, state, action], first)
        self._refuse(np.isin(np.arange(acts.size), wrong).reshape(acts.shape), "probabilities that do not add up to 1")
        decisions = Decisions.of(np.where(acts[step, state], action, -1), first_choice=first, weight=weights)
        return Policy(task.states, task.actions, decisions, task.horizon, sign=task.sign)

    def _refuse(self, wrong: Any, fault: str) -> None:
        if wrong.any():
            step, state = np.argwhere(wrong)[0]
            raise InputError(f"The plan has {fault} in state {self.task.states.values[state]!r} at step {step}.")


def _by_step(given: np.ndarray, shape: tuple[int, ...], what: str) -> np.ndarray:
    if given.shape not in (shape, shape[1:]):
        raise InputError(f"An array of {what} must have the shape {shape[1:]} or {shape}, not {given.shape}.")
    return np.broadcast_to(given, shape)
