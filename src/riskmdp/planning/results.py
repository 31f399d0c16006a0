"""What the planners give back, in the user's own labels and units."""

from collections.abc import Hashable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.measures.nested import Objective
from riskmdp.model.labels import listing
from riskmdp.model.wording import counted
from riskmdp.policies.policy import Policy
from riskmdp.runtime.shown import Shown


@dataclass(frozen=True, eq=False)
class Result(Shown):
    """The answer of `solve` or `evaluate`."""

    objective: Objective
    value: float
    """What the policy is guaranteed to get: the worse end of `bounds`."""
    bounds: tuple[float, float]
    """The true optimum, or the evaluated policy's true value, lies between these."""
    policy: Policy
    values: pd.Series | None
    """The guaranteed value of beginning in each state, for mean, nested and entropic objectives and no memory."""
    start: dict[Hashable, float]
    start_assumed: bool
    """Whether the start is the model's first state because none was given."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write it, with its policy, to a file that `riskmdp.load` reads."""
        from riskmdp.io.saving import save

        save(self, path)

    def __repr__(self) -> str:
        start = listing(self.start, 3) + (" (the first state, as none was given)" if self.start_assumed else "")
        low, high = self.bounds
        return f"Result({self.objective!r}, value={self.value:.7g}, bounds=({low:.7g}, {high:.7g}), start={start})"


@dataclass(frozen=True, eq=False)
class Distribution(Shown):
    """The distribution of a policy's return (or total cost)."""

    outcomes: np.ndarray
    """In rising order."""
    probabilities: np.ndarray
    error: float
    """The true mean is within `error` of this one's, and the true CVaR within `error / tail`."""
    in_costs: bool = False

    @property
    def mean(self) -> float:
        return float(self.outcomes @ self.probabilities)

    def quantile(self, share: Any) -> Any:
        """The least outcome with at least this share of the probability at or below it."""
        position = np.searchsorted(np.cumsum(self.probabilities), np.asarray(share) - 1e-12)
        return self.outcomes[np.minimum(position, len(self.outcomes) - 1)]

    def plot(self, tail: float | None = None, ax: Any = None) -> Any:
        """A histogram, with the worst share `tail` shaded. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.distribution(self, tail=tail, ax=ax)

    def __repr__(self) -> str:
        return f"Distribution({counted(len(self.outcomes), 'outcome')}, mean={self.mean:.6g}, error={self.error:.2g})"


@dataclass(frozen=True, eq=False)
class Simulation(Shown):
    """Simulated episodes."""

    returns: np.ndarray
    """Each episode's discounted return, or total cost."""
    lengths: np.ndarray
    cut_off: int | None
    """With no horizon, the step at which episodes stop: the rest is below a billionth of a typical reward or,
    with no discount, they have long since stopped paying.
    """

    def __repr__(self) -> str:
        return f"Simulation({counted(len(self.returns), 'episode')}, mean={self.returns.mean():.6g})"
