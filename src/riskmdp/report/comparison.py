"""The numbers behind the page: at each tail, the best policy for CVaR of the whole return and for nested CVaR."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from riskmdp.errors import InputError, NotConverged, TooLarge
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.nested import Nested
from riskmdp.model.mdp import MDP
from riskmdp.planning.dispatch import distribution, evaluate, solve
from riskmdp.planning.frontiers import frontier
from riskmdp.planning.results import Distribution, Result
from riskmdp.report.habits import Habits, habits


@dataclass(frozen=True, eq=False)
class Choice:
    """A solved policy, and what it earns."""

    result: Result
    habits: Habits
    returns: Distribution
    cvar: dict[float, float]
    """The guaranteed CVaR of its whole return, by tail: 1 for the mean, and its own."""

    def estimated_cvar(self, tail: float) -> float:
        """Close enough to plot, and far quicker than a proof."""
        sign = self.result.policy.sign
        return self.cvar.get(tail, sign * CVaR(tail).apply(sign * self.returns.outcomes, self.returns.probabilities)[0])


class Comparison:
    """`tails` fall from 1. A nested objective that has no value stands as the message that says why."""

    def __init__(self, mdp: MDP, tails: Sequence[float], tolerance: float | None) -> None:
        self.mdp, self.tails, self._tolerance = mdp, tails, tolerance
        self.notes: list[str] = []
        best = frontier(mdp, list(map(CVaR, tails)), tolerance=tolerance)
        self.whole = [
            self._choice(result, tails if tail == 1 else [tail], {1.0: mean, tail: result.value})
            for tail, result, mean in zip(tails, best.results, best.table["mean"], strict=True)
        ]
        self.neutral = self.whole[0]
        self.nested = [self.neutral, *map(self._nested, tails[1:])]

    def _nested(self, tail: float) -> Choice | str:
        try:
            return self._choice(self._attempt(solve, Nested(CVaR(tail))), [tail], {})
        except TooLarge:
            raise
        except InputError as error:  # with no discount, nested risk can be infinite where the return's is not
            return str(error)

    def _choice(self, result: Result, tails: Sequence[float], known: dict[float, float]) -> Choice:
        policy, unknown = result.policy, {1.0, *tails} - set(known)
        cvar = known | {tail: self._attempt(evaluate, policy, CVaR(tail)).value for tail in unknown}
        # With a budget, a tighter tolerance would buy a tighter proof of the same histogram.
        rough = max(abs(cvar[1]), self.mdp.process.typical_reward) * (0.2 if policy.budget else 5e-4)
        returns = self._attempt(distribution, policy, tolerance=rough if 0 < rough < math.inf else None)
        return Choice(result, habits(self.mdp, policy), returns, cvar)

    def _attempt(self, work: Callable[..., Any], *arguments: Any, tolerance: float | None = None) -> Any:
        try:
            return work(self.mdp, *arguments, tolerance=tolerance or self._tolerance)
        except NotConverged as error:
            if error.result is None:
                raise
            self.notes[:] = ["Some bounds are wider than the tolerance asked for. They still hold."]
            return error.result
