"""A measure applied afresh at every step."""

from dataclasses import dataclass

from riskmdp.errors import InputError
from riskmdp.measures import axioms
from riskmdp.measures.base import Measure, is_ours


@dataclass(frozen=True)
class Nested:
    """The objective `V(s) = max_a measure(reward + discount * V(next state))` (Ruszczyński 2010)."""

    measure: Measure

    def __post_init__(self) -> None:
        if not isinstance(self.measure, Measure):
            raise InputError(f"Nested takes a measure, such as CVaR(tail=0.1), not {self.measure!r}.")
        if not is_ours(self.measure.formula):
            axioms.check(self.measure)

    def __repr__(self) -> str:
        return f"Nested({self.measure!r})"


Objective = Measure | Nested
