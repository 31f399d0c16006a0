"""What a planner finds, before it is put in the user's labels and units."""

from dataclasses import dataclass, field

import numpy as np

from riskmdp.model import ragged

# For one step: how many pieces each state has, and each piece's least budget and row.
Pieces = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Rules:
    """The row to take at each node, or in each piece of its budget's range; -1 for none."""

    rows: np.ndarray
    steps: int | None
    """How many steps have rules of their own. Without a horizon, the last one's go on for ever."""
    pieces: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def by_budget(cls, layers: list[Pieces], steps: int | None) -> "Rules":
        counts, edge, rows = map(np.concatenate, zip(*layers, strict=True))
        return cls(rows, steps, {"first_piece": ragged.offsets(counts), "edge": edge})


@dataclass(frozen=True, eq=False)
class Plan:
    """Bounds on the optimum, and rules that earn the lower one."""

    low: float
    high: float
    by_state: np.ndarray | None = None
    rules: Rules | None = None
    budgets: tuple[float, ...] = ()
    """Opening budgets, any of which earns it."""


class Unbounded(ArithmeticError):
    """A total that is infinite (`sign` is 1 or -1) or has no limit (0), because of a loop through `state`."""

    def __init__(self, state: int, sign: int) -> None:
        super().__init__(state, sign)
        self.state, self.sign = state, sign
