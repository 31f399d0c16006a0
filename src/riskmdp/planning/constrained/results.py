"""What constrained planning gives back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from riskmdp.planning.constrained.constraints import Constraint
from riskmdp.planning.results import Result


@dataclass(frozen=True, eq=False, repr=False)
class ConstrainedResult(Result):
    """`bounds` hold the optimum over all policies that meet the constraints, which may use history and coins."""

    constraints: tuple[Constraint, ...]
    levels: tuple[float, ...]
    """What the policy is guaranteed to reach under each constraint's measure."""
    shadow_prices: tuple[float, ...]
    """How much better the optimum gets per unit by which each limit is eased; for VaR, per unit of its tail."""
    given_up: float
    """How much worse the policy is, for being deterministic, than the best found that may randomise."""

    @property
    def table(self) -> pd.DataFrame:
        """A row per constraint."""
        return pd.DataFrame(
            {
                "constraint": [repr(each) for each in self.constraints],
                "limit": [each.limit for each in self.constraints],
                "level": self.levels,
                "shadow_price": self.shadow_prices,
            }
        )

    def __repr__(self) -> str:
        levels, prices = (", ".join(f"{x:.6g}" for x in each) for each in (self.levels, self.shadow_prices))
        given_up = f", given_up={self.given_up:.4g}" if self.given_up else ""
        return f"{super().__repr__()[:-1]}, levels=[{levels}], shadow_prices=[{prices}]{given_up})"


@dataclass(frozen=True, eq=False)
class LimitFrontier:
    """The optimum at each limit of one constraint."""

    constraint: Constraint
    results: list[ConstrainedResult | None]
    """None where the limit cannot be met."""
    table: pd.DataFrame
    """A row per limit: limit, feasible, value, low, high, level, shadow_price, policy."""
    value_name: str
    level_name: str

    def plot(self, ax: Any = None) -> Any:
        """The value against the limit. Returns the Matplotlib axes."""
        from riskmdp.plots.limits import limits

        return limits(self, ax=ax)

    def __repr__(self) -> str:
        return f"LimitFrontier of {self.level_name}\n{self.table.drop(columns='policy')}"
