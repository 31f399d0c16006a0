"""What replay gives back: the updates, where they leave the agent, when to stop, and how much of it was worry."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count, number
from riskmdp.measures.nested import Objective
from riskmdp.model.mdp import MDP
from riskmdp.model.wording import counted
from riskmdp.planning.levels import policies
from riskmdp.planning.levels.mixture import Mixture
from riskmdp.planning.levels.space import Space
from riskmdp.policies.policy import Policy
from riskmdp.replays.planner import EXACT, first_beliefs, uniform


class Update(NamedTuple):
    node: int
    rows: np.ndarray
    belief: float
    value: float
    state_value: float
    idle: bool


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """Under risk levels a true value is the recursion's value of the policy; `evaluate` gives the CVaR it earns."""

    objective: Objective
    method: str
    initial_value: float
    """The start's true value before any update."""
    _space: Space
    _column: int
    _updates: list[Update]

    @property
    def mdp(self) -> MDP:
        return self._space.mdp

    @property
    def value(self) -> float:
        """The start's true value after the last update."""
        return float(self.mdp.sign * self._updates[-1].value) + 0.0 if self._updates else self.initial_value

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row per update.

        - `state`, `level`, and `step` if there is a horizon: where it was made;
        - `actions`: the policy's new actions there, taken with equal chances;
        - `value`: the start's true value afterwards, and `gain`: how much better that is than the last one given;
        - `belief` and `state_value`: the state's believed and true values afterwards;
        - `idle`: whether it left both belief and policy as they were.
        """
        space, mdp, names = self._space, self.mdp, self.mdp.action_labels.values
        found = pd.DataFrame(self._updates, columns=Update._fields).astype({"node": int, "value": float, "idle": bool})
        action = mdp.row_action[space.model_row]
        tail = 1.0 if space.measure.neutral else getattr(space.measure, "tail", np.nan)
        table = pd.DataFrame(space.labelled(found.node.to_numpy()))
        if space.levels is None:
            table["level"] = tail
        table["actions"] = pd.Series([tuple(names[a] for a in action[rows]) for rows in found.rows], dtype=object)
        known = found.value.dropna()
        table["gain"] = known - known.shift(fill_value=mdp.sign * self.initial_value)
        for name in ("value", "belief", "state_value"):
            table[name] = mdp.sign * found[name].astype(float) + 0.0
        noise = table[["gain", "value", "state_value"]].abs() < 100 * EXACT * mdp.process.typical_reward
        table[noise] = 0.0
        return table.assign(idle=found.idle)

    @cached_property
    def beliefs(self) -> pd.Series | pd.DataFrame:
        """By state (and level), after the last update. With a horizon, at the first step."""
        beliefs = first_beliefs(self._space)
        for update in self._updates:
            beliefs.flat[update.node] = update.belief
        return self._space.by_state(beliefs)

    @cached_property
    def values(self) -> pd.Series | pd.DataFrame:
        """The policy's true values, laid out as `beliefs` is."""
        return self._space.by_state(self._truth)

    @cached_property
    def policy(self) -> Policy:
        """The policy after the last update."""
        if self._space.levels is None:
            return policies.acting(self._space, self._mixture.weights)
        return policies.beginning(policies.holding(self._mixture, self._truth), self._space, self._truth, self._column)

    def first(self, updates: int) -> "Replay":
        """The replay as it stood after so many updates."""
        return replace(self, _updates=self._updates[: count("updates", updates, 0)])

    def until_acting(self, cost: float, lookahead: int | None = None) -> "Replay":
        """The replay up to where the agent should stop planning and act, if each update costs `cost`.

        It plans on while some run of at most `lookahead` further updates gains more than it costs. A lookahead
        of 1 stops at the first flat stretch; the default is the whole replay, and so the best place to stop.
        """
        cost, ahead = (
            number("cost", cost, 0),
            len(self._updates) if lookahead is None else count("lookahead", lookahead),
        )
        values = np.array([self.mdp.sign * self.initial_value, *(update.value for update in self._updates)])
        net = np.nan_to_num(values - cost * np.arange(len(values)), nan=-np.inf)
        tie, stop = 1e-9 * self.mdp.process.typical_reward, 0
        for update in range(1, len(net)):
            if update - stop > ahead:
                break
            stop = update if net[update] > net[stop] + tie else stop
        return self.first(stop)

    def worry(self, threshold: float = 0.0, by: str = "state_value") -> dict[str, Any]:
        """Measures of worry, over the updates that are not idle.

        An update worries if its state's value is then worse than `threshold`, and is hopeful if it is better.
        `by` is "state_value" for the true value or "belief" for the agent's own.
        """
        if by not in ("state_value", "belief"):
            raise InputError(f"by must be 'state_value' or 'belief', not {by!r}.")
        margin = self.mdp.sign * (self.steps[by][~self.steps.idle].to_numpy() - number("threshold", threshold))
        if np.isnan(margin).any():
            raise InputError("Some updates have no true value. Replay with every=1, or use by='belief'.")
        tie = 1e-9 * self.mdp.process.typical_reward
        worried, hopeful = margin < -tie, margin > tie
        return {
            "updates": len(margin),
            "share": float(worried.sum() / max(len(margin), 1)),
            "before_hope": int(np.argmax(np.append(hopeful, True))),
            "longest_run": int(np.diff(np.flatnonzero(np.r_[True, ~worried, True])).max() - 1),
            "depth": float(-margin[worried].sum() / max(worried.sum(), 1)) + 0.0,
        }

    def plot(self, ax: Any = None) -> Any:
        """The order of updates on a grid world. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.replay(self, ax=ax)

    @cached_property
    def _mixture(self) -> Mixture:
        space, weights = self._space, uniform(self._space)
        for update in self._updates:
            rows, column = space.place(update.node)
            weights[rows, column] = 0
            weights[update.rows, column] = 1 / len(update.rows)
        return Mixture(space, weights)

    @cached_property
    def _truth(self) -> np.ndarray:
        return self._mixture.evaluate(EXACT * self.mdp.process.typical_reward)

    def __repr__(self) -> str:
        values = f"start value {self.initial_value:.6g} to {self.value:.6g}"
        return f"Replay({self.objective!r}, {self.method}, {counted(len(self._updates), 'update')}, {values})"
