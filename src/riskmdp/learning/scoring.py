"""The exact value and risk of each plan, on a model that the learner does not see."""

from functools import partial
from typing import Any

import numpy as np

from riskmdp.errors import InputError
from riskmdp.learning import budgets
from riskmdp.learning.models import ModelWorld
from riskmdp.learning.plans import Playable
from riskmdp.learning.protocol import Mixture, Task
from riskmdp.learning.tabulation import as_plain_policy
from riskmdp.measures.base import Measure
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.mean import Mean
from riskmdp.measures.nested import Nested
from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained import quick
from riskmdp.planning.dispatch import distribution, evaluate
from riskmdp.runtime import memory

Atoms = tuple[np.ndarray, np.ndarray]
"""Totals, signed so that more is better, and their chances. Any that the measure cannot tell apart may be pooled."""
_SURE = np.ones(1)


class Judge:
    def __init__(self, model: MDP | None, task: Task) -> None:
        self.model, self.task = model, task
        objective = task.objective.measure if isinstance(task.objective, Nested) else task.objective
        self._measures = [objective, *(constraint.measure for constraint in task.constraints)]
        self._signs = [task.sign, *(constraint.sign for constraint in task.constraints)]
        self._last: tuple[Any, tuple[float, ...]] = (None, ())
        self._paths = budgets.Paths.of((0, 0))
        self._dynamics = None
        if model is not None and objective.neutral and _same_codes(model, task):
            self._dynamics = ModelWorld(model, task).dynamics

    def score(self, plan: Playable | Mixture) -> tuple[float, ...]:
        """The objective, then the level of each constraint, in the user's units."""
        if self.model is None:
            return (np.nan,) * len(self._measures)
        if plan is not self._last[0]:
            totals = self._mixed(plan) if isinstance(plan, Mixture) else self._atoms(plan)
            parts = zip(self._signs, self._measures, totals, strict=True)
            self._last = (plan, tuple(sign * _measured(measure, atoms) + 0.0 for sign, measure, atoms in parts))
        return self._last[1]

    def _mixed(self, plan: Mixture) -> list[Atoms]:
        drawn = [(self._atoms(part, True), w) for part, w in zip(plan.policies, plan.weights, strict=True) if w > 0]
        return [
            (
                np.concatenate([atoms[k][0] for atoms, _ in drawn]),
                np.concatenate([w * atoms[k][1] for atoms, w in drawn]),
            )
            for k in range(len(self._measures))
        ]

    def _atoms(self, plan: Playable, to_mix: bool = False) -> list[Atoms]:
        model, task = self.model, self.task
        assert model is not None
        if isinstance(plan, budgets.BudgetTable) and (followed := self._followed(model, plan)):
            return followed
        policy, mean, limited = as_plain_policy(task, plan), None, []
        if task.constraints:
            if policy.budget:
                raise InputError(
                    "A plan with a budget, as solve gives for a tail with no constraints, cannot be scored against a "
                    "limit. Solve with subject_to=, for a policy that keeps totals."
                )
            found = quick.score(model, policy, task.constraints)
            limited = [(sign * values, p) for sign, (values, p) in zip(self._signs[1:], found.atoms, strict=True)]
            mean = found.value if self._measures[0].neutral else None
        if to_mix and isinstance(task.objective, Measure) and _aversion(task.objective) is None:
            returns = distribution(model, policy)
            return [(task.sign * returns.outcomes, returns.probabilities), *limited]
        value = evaluate(model, policy, task.objective).value if mean is None else mean
        return [(np.array([task.sign * value]), _SURE), *limited]

    def _followed(self, model: MDP, table: budgets.BudgetTable) -> list[Atoms] | None:
        """None if the table's own budgets do not tell apart the totals that a measure needs."""
        if self._dynamics is None:
            return None
        if self._paths.slot.shape != (shape := (len(self.task.states) + 1, table.grid.size)):
            memory.require(72.0 * shape[0] * shape[1], "Following the budgets", "Give the learner a wider spacing.")
            self._paths = budgets.Paths.of(shape)
        limited, follow = [], partial(budgets.follow, self._dynamics, model.process, table, paths=self._paths)
        for constraint in self.task.constraints:
            aversion = _aversion(constraint.measure)
            mean, totals, chances, widest = follow(self.task.column(constraint), constraint.sign, aversion or 0.0)
            if aversion is None and widest > 1e-12 * np.abs(totals).max():
                return None
            limited.append((totals, chances))
        if not limited:
            mean = follow(0, 1.0, 0.0)[0]
        return [(np.array([mean]), _SURE), *limited]


def _same_codes(model: MDP, task: Task) -> bool:
    return model.states == task.states.values and model.action_labels.values == task.actions.values


def _aversion(measure: Measure) -> float | None:
    """For the measures that need only the certainty equivalent of each part of a mixture."""
    return 0.0 if isinstance(measure, Mean) else measure.aversion if isinstance(measure, Entropic) else None


def _measured(measure: Measure, atoms: Atoms) -> float:
    return float(atoms[0][0]) if len(atoms[0]) == 1 else measure.apply(*atoms)[0]
