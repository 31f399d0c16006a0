"""A policy in a real environment."""

from typing import Any

import numpy as np

from riskmdp.envs.environment import ModelEnv
from riskmdp.envs.spaces import label
from riskmdp.errors import InputError, count, number
from riskmdp.policies.agent import generator
from riskmdp.policies.policy import Policy
from riskmdp.runtime import memory, progress

_NEGLIGIBLE = 1e-9
_LONGEST_EPISODE = 1_000_000


def rollout(env: Any, policy: Policy, *, discount: float, episodes: int = 1000, seed: Any = None) -> np.ndarray:
    """Each episode's discounted return (or total cost, for a policy in costs) in a Gymnasium environment.

    An episode stops when the environment or the policy ends it, or the discount has fallen to a billionth.
    """
    if not isinstance(policy, Policy):
        raise InputError(f"rollout plays a solved or loaded policy, not a {type(policy).__name__}. Use its .policy.")
    discount, random = number("discount", discount, 0, 1), generator(seed)
    agent, watched = policy.agent(random), getattr(policy.memory, "watched", ())
    states: dict[Any, Any] = {}
    actions = {}
    if isinstance(base := env.unwrapped, ModelEnv) and set(policy.actions.values) != set(base.actions):
        actions = {action: code for code, action in base.actions.items()}
    if isinstance(base, ModelEnv) and set(policy.states.values) != set(base.states):
        states = base.states

    def state(observation: Any) -> Any:
        return states.get(seen := label(observation), seen)

    def episode(seed: int | None) -> float:
        action, total, weight = agent.start(state(env.reset(seed=seed)[0])), 0.0, 1.0
        for _ in range(_LONGEST_EPISODE + 1):
            if action is None or weight < _NEGLIGIBLE:
                return total
            observation, reward, terminated, truncated, info = env.step(actions.get(action, action))
            paid = policy.sign * float(reward)
            total, weight = total + weight * paid, weight * discount
            if terminated or truncated:
                return total
            action = agent.step(paid, state(observation), **{name: info[name] for name in watched if name in info})
        raise InputError(f"An episode ran past {_LONGEST_EPISODE:,} steps. Give the environment a step limit.")

    memory.require(8 * count("episodes", episodes), "Keeping the returns", "Ask for fewer episodes.")
    returns = np.empty(int(episodes))
    for played in range(len(returns)):
        progress.report("Playing", played / len(returns))
        returns[played] = episode(None if played else int(random.integers(2**63)))
    return returns
