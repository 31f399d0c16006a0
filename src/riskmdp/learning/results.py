"""What `learn` gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count
from riskmdp.learning.protocol import Task
from riskmdp.planning.results import Result

SUMS = ("regret", "violation", "strict_regret", "strict_violation")


def band(by_seed: np.ndarray) -> dict[str, np.ndarray]:
    """The mean over the first axis, and its 95% confidence interval (Student's t), which one seed does not give."""
    from scipy.special import stdtrit

    seeds, mean = len(by_seed), by_seed.mean(axis=0)
    half = stdtrit(seeds - 1, 0.975) * by_seed.std(axis=0, ddof=1) / np.sqrt(seeds) if seeds > 1 else np.nan
    return {"mean": mean, "low": mean - half, "high": mean + half}


@dataclass(frozen=True, eq=False, repr=False)
class Learning:
    task: Task
    learner: str
    episodes: pd.DataFrame
    """A row per seed and episode. `value`, `risk`, `regret` and `violation` are exact, or NaN with no model."""
    final: pd.DataFrame
    """The same four for each seed's policy to deploy."""
    policies: dict[int, Any]
    """The policy to deploy, by seed."""
    optimum: Result | None
    """The exact plan on the model, if there is a model and the limits can be met."""
    infeasible: str | None
    """Why the limits cannot be met, if they cannot."""
    visits: np.ndarray
    """How often each action was taken, by (seed, state, action)."""

    @property
    def policy(self) -> Any:
        """The first seed's policy to deploy."""
        return next(iter(self.policies.values()))

    def by_seed(self, column: str) -> np.ndarray:
        """A column of `episodes` as an array by (seed, episode). `strict_` before its name keeps the positive part."""
        if (name := column.removeprefix("strict_")) not in self.episodes:
            raise InputError(f"There is no column {name!r}. Use one of {', '.join(self.episodes.columns[2:])}.")
        values = self.episodes[name].to_numpy(float).reshape(len(self.policies), -1)
        return values if name == column else np.maximum(values, 0)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The signed and strict sums over all episodes: their mean over seeds, and its 95% band."""
        totals = np.column_stack([self.by_seed(name).sum(axis=1) for name in SUMS])
        return pd.DataFrame(band(totals), pd.Index(SUMS, name="sum"))

    def running(self, column: str) -> pd.DataFrame:
        """The sum of a column, such as "strict_regret", up to each episode: its mean over seeds, and its 95% band."""
        index = pd.RangeIndex(1, self.task.episodes + 1, name="episode")
        return pd.DataFrame(band(self.by_seed(column).cumsum(axis=1)), index)

    def exponent(self, since: int | None = None) -> float:
        """The p in strict regret plus strict violation ~ episodes ** p, fitted by default over the last two decades."""
        last = self.task.episodes
        since = max(last // 100, 1) if since is None else count("since", since)
        if since >= last:
            raise InputError(f"A growth rate needs more than the {since:,} episodes that it starts from.")
        sums = (self.by_seed("strict_regret") + self.by_seed("strict_violation")).mean(axis=0).cumsum()
        at = np.unique(np.geomspace(since, last, 50).round().astype(int))
        return float(np.polyfit(np.log(at), np.log(sums[at - 1]), 1)[0]) if sums[since - 1] > 0 else np.nan

    @cached_property
    def actions(self) -> pd.DataFrame:
        """A row per state and action that was visited: its count over all seeds, and its share of the state's."""
        visits = self.visits.sum(axis=0)
        state, action = np.nonzero(self.task.allowed.any(axis=0) & visits.any(axis=1, keepdims=True))
        labels = {"state": self.task.states.index.to_flat_index()[state], "action": self.task.actions.index[action]}
        taken = visits[state, action]
        return pd.DataFrame(labels | {"visits": taken, "share": taken / visits.sum(axis=1)[state]})

    def plot(self, column: str | None = None, ax: Any = None) -> Any:
        """A column by episode or, by default, the strict sums on log-log axes. Returns the Matplotlib axes."""
        from riskmdp.plots import learning

        if column is None and self.episodes["value"].notna().any():
            return learning.strict_sums(self, ax=ax)
        return learning.learning_curve(self, column or f"total_{self.task.signals[0]}", ax=ax)

    def __repr__(self) -> str:
        parts = [self.learner, f"{self.task.episodes:,} episodes", f"seeds={len(self.policies)}"]
        parts += [f"{name}={mean:.4g}" for name, mean in self.summary["mean"][2:].dropna().items()]
        return f"Learning({', '.join(parts)}{f'; infeasible: {self.infeasible}' if self.infeasible else ''})"
