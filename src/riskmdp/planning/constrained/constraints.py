"""Limits on a measure of a total, and the error raised when no policy keeps to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from riskmdp.errors import InputError, number
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.mean import Mean
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.measures.oce import OCE
from riskmdp.measures.var import VaR
from riskmdp.model.labels import listing
from riskmdp.model.mdp import MDP

LIMITABLE = (Mean, Entropic, CVaR, VaR, MeanCVaR, OCE)


@dataclass(frozen=True)
class Constraint:
    """A limit on a measure of the episode's total of a signal: by default, of the model's own reward or cost."""

    measure: Measure
    limit: float
    of: str | None = None
    sign: ClassVar[float]
    """Times this, the signal is a reward and the limit a floor."""

    def __post_init__(self) -> None:
        if not isinstance(self.measure, LIMITABLE):
            raise InputError(
                f"{type(self).__name__} takes Mean(), Entropic, CVaR, VaR, MeanCVaR or OCE, and then the limit; "
                f"not {self.measure!r}."
            )
        object.__setattr__(self, "limit", number("The limit", self.limit, -1e150, 1e150))
        if self.of is not None and not isinstance(self.of, str):
            raise InputError(f"of= is the name of a column, such as 'utility', not {self.of!r}.")

    def name(self, names: Sequence[str]) -> str:
        """Which of these signals is limited. The first is the reward or cost."""
        if self.of is not None and self.of not in names:
            raise InputError(f"There is no signal {self.of!r}. Use one of {listing(names)}.")
        return names[0] if self.of is None else self.of

    def signal(self, mdp: MDP) -> str:
        return self.name(list(mdp.outcomes.signals))

    def gains(self, mdp: MDP) -> np.ndarray:
        """The signal of each of the model's outcomes, signed so that more is better."""
        return self.sign * np.asarray(mdp.signal(self.signal(mdp)), float)

    def __repr__(self) -> str:
        of = "" if self.of is None else f", of={self.of!r}"
        return f"{type(self).__name__}({self.measure!r}, {self.limit:.10g}{of})"


class AtLeast(Constraint):
    """`measure(total) >= limit`. The signal counts as a reward: its low tail is the bad one."""

    sign = 1.0


class AtMost(Constraint):
    """The measure of the total is at most `limit`. The signal counts as a cost: its high tail is the bad one."""

    sign = -1.0


def checked_constraints(subject_to: Any, names: Sequence[str] | None = None) -> tuple[Constraint, ...]:
    """One constraint or a list of them, as a tuple. Each must limit one of the signals in `names`."""
    listed = tuple(subject_to) if isinstance(subject_to, list | tuple) else (subject_to,)
    for constraint in listed:
        if not isinstance(constraint, AtLeast | AtMost):
            raise InputError(f"subject_to is a list of AtLeast(...) and AtMost(...), and it holds {constraint!r}.")
        if names is not None:
            constraint.name(names)
    return listed


class Infeasible(InputError):
    """No policy meets the constraints.

    `best` is the best level of `constraint` that can be attained while those listed before it are met.
    """

    def __init__(self, message: str, best: float = np.nan, constraint: Constraint | None = None) -> None:
        super().__init__(message)
        self.best, self.constraint = best, constraint
