"""The numbers behind the page: at each tail, the best policy for CVaR of the whole return and for nested CVaR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from riskmdp.errors import InputError, NotConverged, TooLarge
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.nested import Nested
from riskmdp.model.mdp import MDP
from riskmdp.planning.dispatch import distribution, evaluate, solve
from riskmdp.planning.results import Distribution, Result
from riskmdp.report.habits import Habits, habits

Bounds = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Plan:
    """A solved policy, and what it earns."""

    result: Result
    habits: Habits
    returns: Distribution
    cvar: dict[float, Bounds]
    """Of its whole return, by tail: 1 for the mean, its own tail, and the frontier's."""


@dataclass(eq=False)
class Comparison:
    mdp: MDP
    tails: Sequence[float]
    """Falling from 1."""
    tolerance: float | None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.frontier_tail = min((tail for tail in self.tails if 0 < tail < 1), default=self.tails[-1])
        self.neutral = self._plan(CVaR(1), self.tails)
        self.whole = [self.neutral, *(self._plan(CVaR(tail), [tail]) for tail in self.tails[1:])]
        self.nested = [self.neutral, *map(self._nested, self.tails[1:])]

    def _nested(self, tail: float) -> Plan | str:
        try:
            return self._plan(Nested(CVaR(tail)), [tail])
        except TooLarge:
            raise
        except InputError as error:  # with no discount, nested risk can be infinite where the return's is not
            return str(error)

    def _plan(self, objective: CVaR | Nested, tails: Sequence[float]) -> Plan:
        mdp = self.mdp
        result = self._attempt(solve, objective)
        policy, known = result.policy, {objective.tail: result.bounds} if isinstance(objective, CVaR) else {}
        cvar = {
            tail: known.get(tail) or self._attempt(evaluate, policy, CVaR(tail)).bounds
            for tail in {1.0, self.frontier_tail, *tails}
        }
        return Plan(result, habits(mdp, policy), self._attempt(distribution, policy), cvar)

    def _attempt(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(self.mdp, *arguments, tolerance=self.tolerance)
        except NotConverged as error:
            if error.result is None:
                raise
            self.notes[:] = ["Some bounds are wider than the tolerance asked for. They still hold."]
            return error.result
