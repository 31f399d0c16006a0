"""The default learner, posterior sampling with a constrained plan, and the two baselines made from it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from statistics import NormalDist
from typing import Any, cast

import numpy as np

from riskmdp.errors import NotConverged, number
from riskmdp.learning import margins
from riskmdp.learning.drift import DriftTest
from riskmdp.learning.evidence import Evidence
from riskmdp.learning.protocol import STEPS_AT_ONCE, Learner, Plan, Steps, Task
from riskmdp.learning.tabulation import as_tables
from riskmdp.measures.base import Measure
from riskmdp.measures.mean import Mean
from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained import Constraint, quick
from riskmdp.planning.dispatch import solve
from riskmdp.policies.policy import Policy

_GROWTH = 0.05
"""A plan lasts until the episodes have grown by this share, or the visits to some choice have doubled."""
_MOST_DARING = 100
_DRAWS_FOR_THE_MARGIN = 40


@dataclass(eq=False)
class PosteriorSampling(Learner):
    """Draw a model from the posterior, and play the best policy on it that keeps to the limits.

    If none does, it plays the one that comes closest. The policy to deploy is planned on the outcomes seen, with
    each limit tightened until the posterior holds it met with the chance `confidence`.
    """

    _: KW_ONLY
    confidence: float = 0.975

    def __post_init__(self) -> None:
        number("confidence", self.confidence, 0.5, 1 - 1e-12)

    def begin(self, task: Task, random: np.random.Generator) -> None:
        self._task = replace(task, constraints=self._heeded(task.constraints))
        self._random, self._evidence = random, Evidence(self._task)
        self._played = self._due = self._planned_at = self._dared = 0
        self._warm: Any = None
        self._blocked = False
        # Even limits that go unheeded are scored, which needs a policy that keeps totals and not a budget.
        self._needs_totals = bool(task.constraints)
        self._drift, self._tested_at = DriftTest(task) if task.by_step is None else None, 0

    def plan(self) -> Plan:
        if self._played >= self._due:
            self._replan()
        # A plan that explores has done so after a few episodes, so it is played in growing batches.
        batch = min(1 + 7 * (self._played - self._planned_at), max(STEPS_AT_ONCE // self._task.horizon, 1))
        return Plan(self._policy, min(batch, self._due - self._played), self._notes)

    def observe(self, steps: Steps) -> None:
        self._played += len(steps.starts)
        if self._drift is not None:
            self._watch(self._drift, steps)
        made = self._evidence.add(steps)
        if self._due and (self._evidence.visits[made] >= self._doubled[made]).any():
            self._due = 0

    def final(self) -> Policy:
        likely, limits = self._evidence.wary(), self._task.constraints
        policy, _ = self._best(likely, limits)
        if not limits:
            return policy
        draws = [quick.score(self._evidence.wary(self._random), policy, limits) for _ in range(_DRAWS_FOR_THE_MARGIN)]
        # If the margins leave no policy, the planner would keep the first limit's at the expense of the others.
        for deviations in NormalDist().inv_cdf(self.confidence) * np.array([1, 0.5, 0.25]):
            tighter = [margins.for_deploying(limit, i, draws, deviations) for i, limit in enumerate(limits)]
            safer, _ = self._best(likely, tighter)
            if not self._blocked:
                return safer
        return policy

    def _heeded(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return constraints

    def _watch(self, drift: DriftTest, steps: Steps) -> None:
        """All steps share their evidence until they prove to differ. Then each begins afresh on its own."""
        drift.add(steps)
        if self._played > 1.25 * self._tested_at:
            self._tested_at = self._played
            if drift.found():
                self._drift, self._evidence, self._due = None, Evidence(replace(self._task, by_step=True)), 0

    def _replan(self) -> None:
        # A posterior cannot know how large an unseen prize may be. So a few episodes suppose it huge, and go wherever
        # least is known. Their number grows as a square root, which leaves the rate as it is.
        daring = min(self._played, _MOST_DARING) if self._dared < self._played**0.5 / 2 else 0
        length = 1 + (self._dared // 5 if daring else int(_GROWTH * self._played))
        self._dared += length if daring else 0
        model = self._evidence.hopeful(self._random, daring, self._blocked)
        limits = [margins.for_playing(limit, self._played) for limit in self._task.constraints]
        policy, self._notes = self._best(model, limits)
        self._policy = as_tables(self._task, policy)
        self._planned_at, self._due = self._played, self._played + length
        self._doubled = np.maximum(2 * self._evidence.visits, 1)

    def _best(self, model: MDP, limits: Sequence[Constraint]) -> tuple[Policy, dict[str, float]]:
        if limits or self._needs_totals:
            objective, asked = cast(Measure, self._task.objective), self._task.constraints
            tolerance = max(0.02 / (1 + self._played) ** 0.5, 1e-5)  # well within the noise of a draw
            found = quick.plan(model, objective, limits, warm=self._warm, tolerance=tolerance)
            # A tail that is too strict would lower the limit by a whole step, where the true tail may be met.
            if not found.feasible and any(a.measure != b.measure for a, b in zip(limits, asked, strict=True)):
                limits = [replace(a, measure=b.measure) for a, b in zip(limits, asked, strict=True)]
                found = quick.plan(model, objective, limits, warm=self._warm, tolerance=tolerance)
            self._warm, self._blocked = found.warm, not found.feasible
            return found.policy, {"multiplier": found.prices[0] if found.feasible else np.nan} if limits else {}
        try:
            return solve(model, self._task.objective).policy, {}
        except NotConverged as error:  # the model is only a draw, so a near-best policy serves
            if error.result is None:
                raise
            return error.result.policy, {}


class Unconstrained(PosteriorSampling):
    """A baseline: the default learner, paying no heed to the limits."""

    def _heeded(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return ()


class MeanConstrained(PosteriorSampling):
    """A baseline: the default learner, holding each total to its limit in the mean only, as in a plain CMDP."""

    def _heeded(self, constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return tuple(replace(constraint, measure=Mean()) for constraint in constraints)
