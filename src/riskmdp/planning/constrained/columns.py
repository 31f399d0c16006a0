"""What the search asks of a model: the best deterministic plan at some prices, and what a plan achieves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained.criteria import Criterion, Terms
from riskmdp.policies.policy import Policy

ANYWHERE = (-np.inf, np.inf)


class Question(NamedTuple):
    """A Lagrangian: the sum over the criteria of price times mean payoff."""

    criteria: tuple[Criterion, ...]
    prices: tuple[float, ...]
    terms: tuple[Terms, ...]

    @property
    def linear_prices(self) -> np.ndarray:
        return np.array([price * each.linear for price, each in zip(self.prices, self.criteria, strict=True)])

    @property
    def constant(self) -> float:
        return -float(self.linear_prices @ [each.limit for each in self.criteria])


@dataclass(frozen=True, eq=False)
class Column:
    """A deterministic plan, and what it is sure to achieve under each criterion."""

    table: np.ndarray | None
    """None if it is too large to keep."""
    question: Question | None
    """What it is the best answer to."""
    means: np.ndarray
    errors: np.ndarray
    """Of the means."""
    chances: Sequence[np.ndarray]
    """Of each of the model's totals. Empty for a linear criterion."""


class Model(ABC):
    exact: bool = True
    """Whether `best` and `bound` give the same value."""
    rounds: bool = False
    """Whether its totals are rounded to a grid."""
    flips_coins: bool = False
    """Whether its plans round their totals at random."""
    slides: bool = False
    """Whether it gives `bounds` at all thresholds, in place of a `bound` for any payoff."""
    work: float = 0.0
    """Outcomes times modes in one sweep."""

    @abstractmethod
    def best(self, question: Question) -> tuple[np.ndarray, float]:
        """A flat table of which of its rows each state takes, and about what that is worth."""

    @abstractmethod
    def bound(self, question: Question) -> float:
        """No policy is worth more."""

    @abstractmethod
    def column(self, table: np.ndarray, question: Question | None = None) -> Column:
        """Evaluate a table, which is the best for `question` if that is given."""

    @abstractmethod
    def policy(self, mdp: MDP, tables: Sequence[np.ndarray], chances: np.ndarray) -> Policy:
        """The policy that draws one of the tables at the start."""

    @abstractmethod
    def alternatives(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of a table that it can reach, and how many rows there are to choose from at each."""

    def safest(self, criterion: int) -> list[Column]:
        """The plan with the best worst case, which ignores the totals. Only a model that rounds need offer it."""
        return []

    def table(self, column: Column) -> np.ndarray:
        if column.table is not None:
            return column.table
        assert column.question
        return self.best(column.question)[0]

    def totals(self, criterion: int, bounding: bool = False) -> np.ndarray:
        """The rising totals that a column's chances refer to, or those that the bound uses."""
        return np.zeros(0)

    def thresholds(self, criterion: int) -> np.ndarray:
        """Falling, those that `bounds` are for. Just 0 if the criterion has none."""
        raise NotImplementedError

    def bounds(self, question: Question) -> np.ndarray:
        """With an axis for each criterion, the bound at these prices and every choice of thresholds."""
        raise NotImplementedError

    def focus(self, criterion: int) -> tuple[float, float]:
        """The thresholds, or limits of a quantile, for which the bound holds."""
        return ANYWHERE

    def between(self, criterion: int) -> bool:
        """Whether the bound also covers totals that lie between its own."""
        return False
