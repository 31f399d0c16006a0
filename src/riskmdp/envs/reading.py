"""A model from an environment's transition table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from riskmdp.envs import auditing
from riskmdp.envs.environment import ModelEnv
from riskmdp.envs.spaces import label
from riskmdp.errors import InputError
from riskmdp.model.geometry import Geometry
from riskmdp.model.labels import Labels
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.model.table import outcomes_from_table


def made(name: str, options: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from None


def model_of(env: Any, settings: dict[str, Any]) -> MDP:
    if isinstance(env, str):
        env = made(env, {})
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"Give one Gymnasium environment or its id, not a {type(env).__name__}.")
    base = env.unwrapped
    if not isinstance(base, ModelEnv) and not isinstance(getattr(base, "P", None), Mapping | list | tuple):
        raise InputError(
            f"{type(base).__name__} has no transition table P. Describe its steps to MDP.from_function, or learn "
            f"from it with riskmdp.learn."
        )
    auditing.refuse_known_changes(env)
    settings = {"horizon": _step_limit(env)} | settings
    start: dict[Any, float] | None
    if isinstance(base, ModelEnv):
        outcomes, start = _own_outcomes(base)
        if settings.get("discount") is None:
            settings["discount"] = base.mdp.discount
        settings.setdefault("geometry", _own_geometry(base))
        ends = [state for state, ended in zip(base.states, base.mdp.is_terminal, strict=True) if ended]
        settings["terminal"] = settings.get("terminal") or ends
    else:
        outcomes, start = _listed_outcomes(base), _start(base)
        settings.setdefault("geometry", _geometry(base, outcomes))
    if not auditing.trusted(env):
        start = auditing.audited_start(env, outcomes, start)
    if settings.get("start") is None:
        if start is None:
            raise InputError(f"{type(base).__name__} has no initial_state_distrib to say where it starts. Give start=.")
        settings["start"] = start
    return MDP(outcomes, **settings)


def _step_limit(env: Any) -> int | None:
    limits = [
        layer._max_episode_steps for layer in auditing.wrappers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)
    ]
    if isinstance(env.unwrapped, ModelEnv) and env.unwrapped.horizon:
        limits.append(env.unwrapped.horizon)
    return min(limits, default=None)


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _listed_outcomes(base: Any) -> Outcomes:
    try:
        rows = [
            (label(state), label(action), label(arrival), probability, reward, bool(ends))
            for state, choices in _items(base.P)
            for action, listed in _items(choices)
            for probability, arrival, reward, ends in listed
        ]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(base).__name__}.P[state][action] must list (probability, next state, reward, terminated): {error}."
        ) from None
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward", "terminal"])
    return replace(outcomes_from_table(table, None), locate=None)


def _start(base: Any) -> dict[Any, float] | None:
    chances = getattr(base, "initial_state_distrib", getattr(base, "isd", None))
    if chances is None:
        return None
    first = 0 if isinstance(chances, Mapping) else int(getattr(base.observation_space, "start", 0))
    return {label(state + first if first else state): chance for state, chance in _items(chances) if chance != 0}


def _geometry(base: Any, outcomes: Outcomes) -> Geometry | None:
    if isinstance(base, FrozenLakeEnv):
        shape, ways = (base.nrow, base.ncol), ["left", "down", "right", "up"]
    elif isinstance(base, CliffWalkingEnv):
        shape, ways = base.shape, ["up", "right", "down", "left"]
    else:
        return None
    if outcomes.states.values != list(range(shape[0] * shape[1])):
        return None
    reward, terminal = np.zeros(len(outcomes.states)), np.zeros(len(outcomes.states), bool)
    entering = outcomes.terminal & (outcomes.state != outcomes.next_state)
    terminal[outcomes.next_state[entering]] = True
    reward[outcomes.next_state[entering]] = outcomes.signals["reward"][entering]
    cliff = np.flatnonzero(getattr(base, "_cliff", []))
    terminal[cliff], reward[cliff] = True, outcomes.signals["reward"].min()
    return Geometry(shape, np.argwhere(np.ones(shape)), reward, terminal, dict(enumerate(ways)))


def _own_outcomes(base: ModelEnv) -> tuple[Outcomes, dict[Any, float]]:
    """The model as its environment shows it: in numbers, and in rewards."""
    mdp, observations = base.mdp, list(base.states)
    signals = {"reward": mdp.sign * mdp.outcomes.signals[mdp.pays]} | mdp.outcomes.signals
    labels = Labels(observations, "state"), Labels(base.actions, "action")
    start = {observations[s]: p for s, p in zip(mdp.process.start, mdp.process.start_probability, strict=True)}
    return replace(mdp.outcomes, states=labels[0], actions=labels[1], signals=signals), start


def _own_geometry(base: ModelEnv) -> Geometry | None:
    geometry = base.mdp.geometry
    return geometry and replace(geometry, ways={code: geometry.way(action) for code, action in base.actions.items()})
