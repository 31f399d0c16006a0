"""Episodes played in a Gymnasium environment."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from riskmdp.errors import InputError, count, number
from riskmdp.learning import budgets
from riskmdp.learning.plans import Playable
from riskmdp.learning.protocol import Steps, Task
from riskmdp.measures.nested import Objective
from riskmdp.model.labels import Labels, listing
from riskmdp.model.settings import LONGEST_HORIZON
from riskmdp.planning.constrained import Constraint
from riskmdp.policies.policy import Policy
from riskmdp.runtime import memory


@contextmanager
def opened(source: Any, shared: bool = False) -> Iterator[Any]:
    """The environment, from itself, its registered name or a function that makes it. A shared one is copied."""
    if isinstance(source, str):
        from riskmdp.envs.reading import made

        env = made(source, {})
    else:
        env = source() if callable(source) else source
    if not all(hasattr(env, part) for part in ("reset", "step", "observation_space", "action_space")):
        raise InputError(
            f"learn takes an MDP, a Gymnasium environment, its name or a function that makes one; "
            f"not a {type(env).__name__}."
        )
    try:
        yield _copied(env) if shared and env is source else env
    finally:
        if env is not source:
            env.close()


def _copied(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except TypeError as error:
        raise InputError(f"Each seed needs its own environment: {error}. Give a function that makes one.") from None


def task_of(env: Any, objective: Objective, constraints: Sequence[Constraint], episodes: int, horizon: Any) -> Task:
    from riskmdp.envs import ModelEnv, space_labels

    states = Labels(space_labels(env.observation_space, "observation"), "state")
    actions = Labels(space_labels(env.action_space, "action"), "action")
    own = base.mdp if isinstance(base := getattr(env, "unwrapped", env), ModelEnv) else None
    limits = (getattr(getattr(env, "spec", None), "max_episode_steps", None), own.horizon if own else None)
    limit, by_step = min(filter(None, limits), default=None), own.process.layers > 1 if own else None
    if horizon is None and limit is None:
        raise InputError(
            "The environment states no time limit. Give horizon= (--horizon), the most steps in an episode."
        )
    horizon = count("horizon", limit if horizon is None else horizon)
    if horizon > (most := limit or LONGEST_HORIZON):
        raise InputError(f"The horizon may be at most {most:,}, at which the environment stops. Give a shorter one.")
    signals = tuple(dict.fromkeys(["reward", *(constraint.of or "reward" for constraint in constraints)]))
    memory.require(
        horizon * len(states) * len(actions), "A table of every step, state and action", "Shorten the horizon."
    )
    allowed = np.broadcast_to(True, (horizon, len(states), len(actions)))
    return Task(states, actions, allowed, horizon, 1.0, signals, by_step, objective, tuple(constraints), episodes)


class _TableAgent:
    """A `BudgetTable`, behind the methods of a policy's agent."""

    def __init__(self, task: Task, table: budgets.BudgetTable) -> None:
        self.task, self.table = task, table

    def start(self, state: Any) -> Any:
        self._step, self._budget = 0, self.table.start
        return self._act(state)

    def step(self, reward: float, state: Any, /, **signals: float) -> Any:
        paid = self.task.discount**self._step * [reward, *signals.values()][self.table.grid.column]
        self._step, self._budget = self._step + 1, budgets.spend(self.table.grid, self._budget, paid)
        return self._act(state)

    def _act(self, state: Any) -> Any:
        action = self.table.action[self._step, self.task.states.code(state), self._budget]
        return None if action < 0 else self.task.actions.values[action]


class EnvironmentWorld:
    """An `action_mask` in `info` is put in the task's `allowed`, as states come to be seen."""

    def __init__(self, env: Any, task: Task) -> None:
        self.env, self.task = env, replace(task, allowed=task.allowed.copy())
        self._seeded, self._offered = False, task.allowed
        self._playing: tuple[Any, Any] = (None, None)
        self._masked = np.zeros(len(task.states), bool)
        self._takes_arrays = hasattr(env.action_space, "nvec")

    def play(self, policy: Playable, episodes: int, random: np.random.Generator) -> Steps:
        task, labels, starts, codes, values = self.task, self.task.states.values, [], [], []
        if policy is not self._playing[0]:
            self._playing = (policy, policy.agent(random) if isinstance(policy, Policy) else _TableAgent(task, policy))
        agent = self._playing[1]
        for episode in range(episodes):
            first, info = self.env.reset(seed=None if self._seeded else int(random.integers(2**31)))
            self._seeded, state = True, self._code(first)
            starts.append(state)
            wanted = agent.start(labels[state])
            for step in range(task.horizon):
                if (action := self._open_action(wanted, step, state, info)) < 0:
                    break
                arrival, reward, terminal, cut_off, info = self._step(task.actions.values[action])
                signals = {name: _signal(name, info) for name in task.signals[1:]}
                codes.append((episode, step, state, action, arrival, terminal))
                values.append((reward, *signals.values()))
                if terminal or cut_off or step + 1 == task.horizon:
                    break
                state, wanted = arrival, agent.step(reward, labels[arrival], **signals)
        table = np.array(codes, np.int64).reshape(-1, 6)
        return Steps(task, np.array(starts), table, np.array(values).reshape(-1, len(task.signals)))

    def _open_action(self, wanted: Any, step: int, state: int, info: dict[str, Any]) -> int:
        """The action wanted or, if a mask has just closed it, the first that is open; -1 if none is."""
        task, allowed = self.task, self.task.allowed[step, state]
        if np.shape(mask := info.get("action_mask", ())) == allowed.shape:
            # A state's first mask stands for every step, until another is seen there.
            steps = step if task.by_step or self._masked[state] else slice(None)
            task.allowed[steps, state], self._masked[state] = self._offered[steps, state] & np.asarray(mask, bool), True
        if wanted is not None and allowed[action := task.actions.code(wanted)]:
            return action
        if wanted is None and allowed.any():
            raise InputError(f"The plan has no action in state {task.states.values[state]!r} at step {step}.")
        return int(allowed.argmax()) if allowed.any() else -1

    def _step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        answer = self.env.step(np.array(action) if self._takes_arrays else action)
        if len(answer) != 5:
            raise InputError(
                f"The environment's step gives {len(answer)} values, and Gymnasium's gives 5. Wrap it, for "
                f"Safety-Gymnasium in SafetyGymnasium2Gymnasium."
            )
        observation, reward, terminal, cut_off, info = answer
        return self._code(observation), _amount("reward", reward), bool(terminal), bool(cut_off), info

    def _code(self, observation: Any) -> int:
        return self.task.states.code(observation, "observation")


def _signal(name: str, info: dict[str, Any]) -> float:
    if name not in info:
        raise InputError(
            f"The environment's info has no {name!r}; it has {listing(info) or 'nothing'}. Put it there at every "
            f"step, or change of=."
        )
    return _amount(name, info[name])


def _amount(name: str, given: Any) -> float:
    """Environments give flags and NumPy scalars as well as floats."""
    if type(given) is float and abs(given) <= 1e100:
        return given
    plain = given.item() if isinstance(given, np.generic | np.ndarray) and given.size == 1 else given
    return number(f"The environment's {name}", int(plain) if isinstance(plain, bool) else plain, -1e100, 1e100)
