"""Playing a policy one step at a time."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from riskmdp.errors import InputError, count, number
from riskmdp.policies import stepping

if TYPE_CHECKING:
    from riskmdp.policies.policy import Policy

_find_piece, _draw, _spend = (step.py_func for step in (stepping.find_piece, stepping.draw, stepping.spend))


def generator(seed: Any) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(count("seed", seed, low=0))


class Agent:
    """One episode of a policy. An action of None means that the episode is over."""

    def __init__(self, policy: "Policy", seed: Any = None) -> None:
        self.policy = policy
        self._random = generator(seed)
        self._step = -1
        self._memory = math.nan

    @property
    def budget(self) -> float | None:
        """The return still needed (or, in costs, still allowed), if the policy keeps one."""
        return None if self.policy.memory is None else float(self.policy.sign * self._memory)

    def start(self, state: Hashable) -> Hashable:
        """Begin a new episode, and give its first action."""
        code = self.policy.states.code(state)
        self._step, self._memory = 0, (self.policy.memory or stepping.Budget()).start
        return self._act(code)

    def step(self, reward: float, next_state: Hashable, **signals: float) -> Hashable:
        """Take in the last action's reward (or cost) and next state, and give the next action."""
        if self._step < 0:
            raise InputError("Call start(state) before step.")
        policy = self.policy
        code = policy.states.code(next_state)
        if policy.memory is not None:
            self._memory = _spend(policy.memory, self._memory, policy.sign * number("The reward", reward))
        self._step += 1
        return self._act(code)

    def _act(self, state: int) -> Hashable:
        policy, decisions = self.policy, self.policy.decisions
        if self._step >= (policy.horizon or math.inf):
            return None
        piece = _find_piece(decisions.first_piece, decisions.edge, policy.node(state, self._step), self._memory)
        coin = self._random.random() if len(decisions.weight) else 0.0
        action = decisions.action[_draw(decisions.first_choice, decisions.weight, piece, coin)]
        return None if action < 0 else policy.actions.values[action]
