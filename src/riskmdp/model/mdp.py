"""The model that users hold."""

from collections.abc import Hashable, Mapping, Sized
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count, number
from riskmdp.model import ragged
from riskmdp.model.arrays import outcomes_from_arrays
from riskmdp.model.exploring import MOST_STATES, Exploration, Step
from riskmdp.model.fingerprint import Fingerprint
from riskmdp.model.geometry import Geometry
from riskmdp.model.labels import listing
from riskmdp.model.outcomes import Outcomes, check_links, check_numbers, idle, in_rows
from riskmdp.model.process import Graph, Process
from riskmdp.model.settings import among, checked_horizon, marked, start_chances, timing
from riskmdp.model.table import outcomes_from_table
from riskmdp.model.wording import counted
from riskmdp.runtime import memory


class MDP:
    """A finite Markov decision process, held as a list of outcomes.

    Make one with `riskmdp.read`, one of the `from_` methods or `riskmdp.worlds`. They share these settings:

    - `discount`: from 0 to 1. It defaults to 1 with a horizon, and is required without one. With 1 and no
      horizon, rewards add up until the episode ends.
    - `horizon`: the number of steps in an episode.
    - `start`: a state, or `{state: probability}`. The default is the table's first state.
    - `terminal`: states that end the episode on entry and are worth 0.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        *,
        discount: float | None = None,
        horizon: int | None = None,
        start: Any = None,
        terminal: Any = None,
        geometry: Geometry | None = None,
    ) -> None:
        self.discount, self.horizon = timing(discount, horizon, outcomes)
        self.state_labels, self.action_labels = outcomes.states, outcomes.actions
        self.geometry = geometry
        self.pays = next(iter(outcomes.signals))
        self.sign = -1.0 if self.pays == "cost" else 1.0
        self.start_assumed = start is None

        size, layers = len(outcomes.states), 1 if outcomes.first_step is None else self.horizon or 1
        memory.require(24.0 * layers * size + 32 * len(outcomes.state), "This model", "Use fewer states or steps.")
        self.is_terminal = marked(outcomes.states, terminal)
        starts, weights = start_chances(outcomes.states, start, default=int(outcomes.state.min()))
        if self.is_terminal.any():
            outcomes = outcomes.take(np.flatnonzero(~self.is_terminal[outcomes.state]))
            if not len(outcomes.state):
                raise InputError("Every state is terminal. Leave at least one out of terminal=.")
        check_numbers(outcomes)
        outcomes = in_rows(outcomes)
        self.outcomes = replace(outcomes, terminal=outcomes.terminal | self.is_terminal[outcomes.next_state])

        row_starts = ragged.run_starts(outcomes.step, outcomes.state, outcomes.action)
        node = outcomes.step[row_starts].astype(np.int64) * size + outcomes.state[row_starts]
        first_row = ragged.offsets(np.bincount(node, minlength=layers * size))
        check_links(self.outcomes, np.diff(first_row).reshape(layers, size) > 0, starts[~self.is_terminal[starts]])
        self.row_action = outcomes.action[row_starts].astype(np.int64)
        graph = Graph.of(
            first_row,
            np.append(row_starts, len(outcomes.state)),
            np.where(self.outcomes.terminal | idle(self.outcomes)[outcomes.next_state], size, outcomes.next_state),
            outcomes.probability,
            outcomes.signals[self.pays] if self.sign > 0 else -outcomes.signals[self.pays],
        )
        self.process = Process(graph, size, self.discount, self.horizon, starts, weights)

    @classmethod
    def from_table(cls, table: Any, *, columns: Mapping[str, str] | None = None, **settings: Any) -> "MDP":
        """A model from a DataFrame, or anything that makes one, with a row per outcome.

        The columns are `state, action, next_state, probability`, and `reward` or `cost`; optionally
        `terminal`, `step` and further signals. `columns` maps these names to the table's own.
        """
        return cls(outcomes_from_table(table, columns), **settings)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any = None,
        *,
        costs: Any = None,
        layout: str | None = None,
        s_indices: Any = None,
        a_indices: Any = None,
        **settings: Any,
    ) -> "MDP":
        """A model from dense or sparse arrays. States and actions are numbered from 0.

        - `layout="quantecon"`: transitions are (state, action, next state); or (pair, next state), with
          each pair's state and action in `s_indices` and `a_indices`.
        - `layout="mdptoolbox"`: transitions are (action, state, next state), or a list of matrices.

        The layout is needed only where the shapes fit both. Rewards are by state, by (state, action), by
        pair, or shaped like the transitions. A reward of -inf for a state and action removes the action.
        """
        if (rewards is None) == (costs is None):
            raise InputError("Give either rewards or costs.")
        pays, paid = ("reward", rewards) if costs is None else ("cost", costs)
        return cls(outcomes_from_arrays(transitions, paid, pays, layout, s_indices, a_indices), **settings)

    @classmethod
    def from_function(
        cls,
        step: Step,
        *,
        start: Any,
        actions: Any,
        terminal: Any = None,
        costs: bool = False,
        max_states: int = MOST_STATES,
        **settings: Any,
    ) -> "MDP":
        """A model of all the states that `step` can reach from the start. States are anything hashable.

        `step(state, action)` gives a list of `(probability, next_state, reward)`. After the reward may come a
        terminal flag, and then a dict of further signals, which are 0 where left out. With `costs=True` the
        third number is a cost. `actions` is a list, or a function that gives a state's list; a state with none
        is terminal. `terminal` is a list of states, or a function that says whether a state is terminal.
        """
        ends = terminal if callable(terminal) else among(terminal)
        search = Exploration(step, actions, ends, "cost" if costs else "reward", count("max_states", max_states))
        starts = start.keys() if isinstance(start, Mapping | pd.Series) else [start]
        outcomes = search.outcomes(starts, checked_horizon(settings.get("horizon")))
        return cls(outcomes, start={None: 1} if start is None else start, terminal=search.terminal, **settings)

    @classmethod
    def from_gymnasium(cls, env: Any, **settings: Any) -> "MDP":
        """A model from a Gymnasium environment, or its id, that has a transition table `P`.

        The start is the environment's. The horizon is its step limit, unless one is given; `horizon=None`
        means none. An environment that does not follow its table is refused.
        """
        from riskmdp.envs.reading import model_of

        return model_of(env, settings)

    def to_gymnasium(self) -> Any:
        """The model as a Gymnasium environment; see `riskmdp.envs.ModelEnv`."""
        from riskmdp.envs import ModelEnv

        return ModelEnv(self)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Equal for models with the same outcomes, start, discount and horizon."""
        return Fingerprint.of(self.outcomes, self.start, self.discount, self.horizon)

    def signal(self, name: str) -> np.ndarray:
        """A signal's value in each outcome, as it was given."""
        if name not in self.outcomes.signals:
            cause = self.outcomes.unused.get(name) or f"Use {listing(self.outcomes.signals)}."
            raise InputError(f"The model has no signal {name!r}. {cause}")
        return self.outcomes.signals[name]

    @property
    def states(self) -> list[Hashable]:
        return list(self.state_labels.values)

    @property
    def start(self) -> dict[Hashable, float]:
        labels, process = self.state_labels.values, self.process
        return {labels[s]: float(p) for s, p in zip(process.start, process.start_probability, strict=True)}

    @property
    def signals(self) -> list[str]:
        """The names of the signals beside the reward or cost."""
        return list(self.outcomes.signals)[1:]

    @property
    def total(self) -> str:
        """What an episode's rewards or costs add up to."""
        return "total cost" if self.sign < 0 else "return"

    def actions(self, state: Hashable, step: int = 0) -> list[Hashable]:
        """The actions open in a state, at a step counted from 0."""
        code = self.state_labels.code(state)
        first_row = self.process.at(int(number("step", step, 0, (self.horizon or np.inf) - 1))).first_row
        return [self.action_labels.values[a] for a in self.row_action[first_row[code] : first_row[code + 1]]]

    def reachable(self) -> np.ndarray:
        """For each state, whether some sequence of outcomes leads to it from the start."""
        from riskmdp.model.links import reached

        outcomes, going_on = self.outcomes, ~self.outcomes.terminal
        origin, target = outcomes.state[going_on], outcomes.next_state[going_on]
        found = reached(origin, target, len(self.state_labels), self.process.start)
        found[outcomes.next_state[found[outcomes.state]]] = True  # where episodes end
        return found

    def to_table(self) -> pd.DataFrame:
        """A row per outcome, as `from_table` takes it."""
        outcomes, states = self.outcomes, self.state_labels.index.to_flat_index()
        return pd.DataFrame(
            {
                **({} if outcomes.first_step is None else {"step": outcomes.step + outcomes.first_step}),
                "state": states[outcomes.state],
                "action": self.action_labels.index[outcomes.action],
                "next_state": states[outcomes.next_state],
                "probability": outcomes.probability,
                **outcomes.signals,
                "terminal": outcomes.terminal,
            }
        )

    def __repr__(self) -> str:
        return f"MDP({sizes(self)}, discount={self.discount:g}, horizon={self.horizon})"


def checked_model(mdp: Any) -> MDP:
    if not isinstance(mdp, MDP):
        raise InputError(f"The model must be an MDP, not a {type(mdp).__name__}. Use read or MDP.from_table.")
    return mdp


def sizes(mdp: MDP) -> str:
    """How many states, actions and outcomes a model has, in words."""
    parts: dict[str, Sized] = {"state": mdp.state_labels, "action": mdp.action_labels, "outcome": mdp.outcomes.state}
    return ", ".join(counted(len(items), noun) for noun, items in parts.items())
