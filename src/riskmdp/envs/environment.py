"""A model as a Gymnasium environment."""

from collections.abc import Hashable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from riskmdp import worlds
from riskmdp.errors import InputError
from riskmdp.model.labels import Labels
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.policies import stepping

# Some worlds never end. At their discount of 0.9, what comes after this many steps counts for a billionth.
_STEP_LIMIT = 200
_draw = stepping.draw.py_func


class ModelEnv(gymnasium.Env[int, int]):
    """A model as an environment, made by `mdp.to_gymnasium()`.

    Labels that are whole numbers are their own observations and actions; others are numbered from 0.
    `states` and `actions` map the numbers to the labels. The reward is minus the cost, for a model in costs.
    The horizon truncates.

    `info` holds the `state` label, the `step`, an `action_mask` and, after a step, each signal by name and
    the `action` label. An action that the state does not offer is replaced by the first that it does.
    """

    def __init__(self, mdp: MDP, render_mode: None = None) -> None:
        self.mdp, self.horizon = checked_model(mdp), mdp.horizon
        self.spec = EnvSpec("riskmdp/Model-v0", ModelEnv, kwargs={"mdp": mdp})  # type: ignore[arg-type]
        self.states, self.observation_space = _numbered(mdp.state_labels)
        self.actions, actions = _numbered(mdp.action_labels)
        self.action_space, self._lowest_action, self._mask_size = actions, int(actions.start), int(actions.n)
        self._observations, self._row_action = list(self.states), np.array(list(self.actions))[mdp.row_action]
        self._state, self._step, self._over = -1, 0, True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        """Begin an episode; in a given state with `options={"start": label}`."""
        super().reset(seed=seed)
        process = self.mdp.process
        if options and "start" in options:
            self._state = self.mdp.state_labels.code(options["start"], "start state")
        else:
            self._state = int(self.np_random.choice(process.start, p=process.start_probability))
        self._step, self._over = 0, False
        return self._observations[self._state], self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state < 0:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not self.action_space.contains(action):
            raise InputError(f"The action {action!r} is not in {self.action_space}. See env.actions for the numbers.")
        mdp, rows = self.mdp, self._rows()
        outcomes, signals = mdp.outcomes, mdp.outcomes.signals
        if self._over or rows.start == rows.stop:
            return self._observations[self._state], 0.0, True, False, dict.fromkeys(signals, 0.0) | self._info()
        row = rows.start + int((self._row_action[rows] == action).argmax())
        outcome = _draw(mdp.process.graph.first_outcome, outcomes.probability, row, self.np_random.random())
        self._state, self._step = int(outcomes.next_state[outcome]), self._step + 1
        terminated = bool(outcomes.terminal[outcome])
        truncated = self._step == self.horizon and not terminated
        self._over = terminated or truncated
        paid = {name: float(values[outcome]) for name, values in signals.items()}
        info = paid | self._info() | {"action": mdp.action_labels.values[mdp.row_action[row]]}
        return self._observations[self._state], mdp.sign * paid[mdp.pays], terminated, truncated, info

    def _rows(self) -> slice:
        process = self.mdp.process
        node = min(self._step, process.layers - 1) * process.size + self._state
        return slice(*process.graph.first_row[node : node + 2].tolist())

    def _info(self) -> dict[str, Any]:
        mask = np.zeros(self._mask_size, np.int8)
        mask[self._row_action[self._rows()] - self._lowest_action] = 1
        return {"state": self.mdp.state_labels.values[self._state], "step": self._step, "action_mask": mask}


def _numbered(labels: Labels) -> tuple[dict[int, Hashable], Any]:
    """The label of each number, in the labels' order, and the space that holds the numbers."""
    values = labels.values
    own = all(type(value) is int for value in values) and max(map(abs, values)) < 2**20 + len(values)
    numbers = values if own else range(len(values))
    space = gymnasium.spaces.Discrete(max(numbers) - min(numbers) + 1, start=min(numbers))
    return dict(zip(numbers, values, strict=True)), space


def world(name: str, render_mode: None = None, **settings: Any) -> ModelEnv:
    return ModelEnv(worlds.BUILT_IN[name](**settings))


def register_worlds() -> None:
    for name in worlds.BUILT_IN:
        title = "".join(filter(str.isalnum, name.title()))
        gymnasium.register(
            f"riskmdp/{title}-v0", f"{__name__}:world", max_episode_steps=_STEP_LIMIT, kwargs={"name": name}
        )
