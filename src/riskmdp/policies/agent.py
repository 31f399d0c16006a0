"""Playing a policy one step at a time."""

import bisect
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from riskmdp.errors import InputError, count, number
from riskmdp.policies import stepping
from riskmdp.policies.modes import Modes, Seen

if TYPE_CHECKING:
    from riskmdp.policies.policy import Policy

_find_piece, _draw, _spend = (step.py_func for step in (stepping.find_piece, stepping.draw, stepping.spend))
# A rule for modes works on arrays, which is slow for one step, so an agent keeps its answers.
_REMEMBERED = 100_000


def generator(seed: Any) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(count("seed", seed, low=0))


class Agent:
    """One episode of a policy. An action of None means that the episode is over."""

    def __init__(self, policy: "Policy", seed: Any = None) -> None:
        self.policy = policy
        self._random = generator(seed)
        self._budget = policy.budget
        self._modes = policy.memory if isinstance(policy.memory, Modes) else None
        self._pays = "cost" if policy.sign < 0 else "reward"
        self._draws: dict[tuple, tuple[list[int], list[float]]] = {}
        self._step = self._state = self._action = -1
        self._memory: float = math.nan

    @property
    def memory(self) -> dict[str, Any]:
        """What it holds now, by name. A budget is the return still needed or, in costs, still allowed."""
        if self._modes is not None and self._step >= 0:
            return {name: values.tolist()[0] for name, values in self._modes.meaning(np.array([self._memory])).items()}
        return {} if self._budget is None else {"budget": float(self.policy.sign * self._memory)}

    def start(self, state: Hashable) -> Hashable:
        """Begin a new episode, and give its first action."""
        code = self.policy.states.code(state)
        self._step, self._memory = 0, (self._budget or stepping.Budget()).start
        if self._modes is not None:
            self._memory = int(self._modes.begin(np.array([code])).sampled(self._random)[0])
        return self._act(code)

    def step(self, reward: float, next_state: Hashable, **signals: float) -> Hashable:
        """Take in the last action's reward (or cost), next state and further signals, and give the next action."""
        if self._step < 0:
            raise InputError("Call start(state) before step.")
        policy = self.policy
        code = policy.states.code(next_state)
        if self._action < 0 or (self._step + 1 == policy.horizon and not policy.settles):
            self._action = -1
            return None
        if self._budget is not None:
            self._memory = _spend(self._budget, self._memory, policy.sign * number("The reward", reward))
        elif self._modes is not None:
            self._memory = self._next_mode(self._modes, reward, code, signals)
        self._step += 1
        return self._act(code)

    def _next_mode(self, modes: Modes, reward: float, next_state: int, signals: dict[str, float]) -> int:
        given = {self._pays: reward} | signals
        try:
            seen = {name: number(name, given[name]) for name in (self._pays, *modes.watched)}
        except KeyError as absent:
            (name,) = absent.args
            raise InputError(
                f"This policy keeps track of {name!r}. Give it: step(reward, state, {name}=...)."
            ) from None
        codes = (self._memory, self._step, self._state, self._action, next_state)
        if (draws := self._draws.get(key := (*codes, *seen.values()))) is None:
            if len(self._draws) > _REMEMBERED:
                self._draws.clear()
            mode, step, state, action, arrival = np.array(codes, np.int64)[:, None]
            signal_arrays = {name: np.array([value]) for name, value in seen.items()}
            found = modes.after(Seen(mode, step, state, action, arrival, signal_arrays))
            draws = self._draws[key] = found.mode.tolist(), np.cumsum(found.probability)[:-1].tolist()
        options, edges = draws
        return options[bisect.bisect(edges, self._random.random()) if edges else 0]

    def _act(self, state: int) -> Hashable:
        policy, decisions = self.policy, self.policy.decisions
        piece = _find_piece(decisions.first_piece, decisions.edge, policy.node(state, self._step), self._memory)
        coin = self._random.random() if len(decisions.weight) else 0.0
        self._state = state
        self._action = int(decisions.action[_draw(decisions.first_choice, decisions.weight, piece, coin)])
        return None if self._action < 0 else policy.actions.values[self._action]
