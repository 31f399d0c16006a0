"""Whether an environment's table is its whole dynamics."""

import copy
import pickle
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import cycle
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers as stock
from gymnasium.envs import toy_text
from scipy import special

from riskmdp.envs.environment import ModelEnv
from riskmdp.envs.spaces import label
from riskmdp.errors import InputError
from riskmdp.model.outcomes import Outcomes

_ONLOOKERS = (
    stock.TimeLimit,
    stock.OrderEnforcing,
    stock.PassiveEnvChecker,
    stock.RecordEpisodeStatistics,
    stock.RecordVideo,
    stock.RenderCollection,
    stock.HumanRendering,
)
_CHANGERS = (gymnasium.RewardWrapper, gymnasium.ActionWrapper, gymnasium.ObservationWrapper, stock.NormalizeReward)
_FAITHFUL = (toy_text.FrozenLakeEnv, toy_text.CliffWalkingEnv, toy_text.TaxiEnv, ModelEnv)
_RESETS, _STEPS, _EPISODE = 1000, 10_000, 200
# A count that strays this far, in nats, has a chance below 1e-13 if the table is right.
_IMPLAUSIBLE = 31

Table = dict[tuple[Hashable, Hashable], dict[Any, float]]


def wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _refusal(cause: str) -> InputError:
    return InputError(
        f"The environment's table is not its whole dynamics: {cause}. Read an environment without that, or "
        f"describe the true steps to MDP.from_function."
    )


def refuse_known_changes(env: Any) -> None:
    for layer in wrappers(env):
        if isinstance(layer, _CHANGERS):
            raise _refusal(f"the wrapper {type(layer).__name__} changes its rewards, actions or observations")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise _refusal("fickle_passenger=True changes the destination in a way that P does not show")


def trusted(env: Any) -> bool:
    """Whether all of its code is known to follow the table."""
    base = env.unwrapped
    patched = {"step", "reset"} & set(vars(base))
    return type(base) in _FAITHFUL and not patched and all(type(layer) in _ONLOOKERS for layer in wrappers(env))


def audited_start(env: Any, outcomes: Outcomes, start: dict[Any, float] | None) -> dict[Any, float] | None:
    """Play a copy, and refuse it if it strays from its table. Gives the start: as stated, or else the only one seen."""
    env = _spare(env)
    try:
        begun = Counter(label(env.reset(seed=None if again else 0)[0]) for again in range(_RESETS))
        if start is not None:
            _compare(begun, start, "reset")
        if outcomes.first_step is None:
            table = _table(outcomes)
            for (state, action), seen in _played(env, table).items():
                _compare(seen, table[state, action], f"action {action!r} in state {state!r}")
    except NotImplementedError:  # nothing but a table
        return start
    return dict.fromkeys(begun, 1.0) if start is None and len(begun) == 1 else start


def _spare(env: Any) -> Any:
    """A copy that shares the table and draws nothing; or, if it cannot be copied, the environment itself."""
    while type(env) in _ONLOOKERS:
        env = env.env
    shared = [getattr(env.unwrapped, name, None) for name in ("P", "mdp")]
    try:
        env = copy.deepcopy(env, {id(part): part for part in shared})
    except (TypeError, pickle.PicklingError):
        return env
    env.unwrapped.render_mode = None
    return env


def _outcome(next_state: Any, reward: Any, terminated: Any) -> tuple[Any, ...]:
    return label(next_state), _rounded(float(reward)), bool(terminated)


@lru_cache(1024)
def _rounded(reward: float) -> float:
    return float(f"{np.float32(reward):.7g}")


def _table(outcomes: Outcomes) -> Table:
    table: Table = defaultdict(lambda: defaultdict(float))
    states, actions = outcomes.states.values, outcomes.actions.values
    links = (outcomes.state, outcomes.action, outcomes.next_state)
    columns = (*links, outcomes.signals["reward"], outcomes.terminal, outcomes.probability)
    for state, action, arrival, reward, ends, chance in zip(*(x.tolist() for x in columns), strict=True):
        table[states[state], actions[action]][states[arrival], _rounded(reward), ends] += chance
    return table


def _played(env: Any, table: Table) -> dict[Any, Counter[Any]]:
    """Random episodes. Where the state is kept in `s`, as Gymnasium's are, also a step from every state."""
    random, base = np.random.default_rng(0), env.unwrapped
    seen: dict[Any, Counter[Any]] = defaultdict(Counter)
    offered = defaultdict(list)
    for state, action in table:
        offered[state].append(action)

    def step(state: Hashable, action: Hashable) -> tuple[Hashable, bool]:
        arrival, reward, terminated, truncated, _ = env.step(action)
        seen[state, action][_outcome(arrival, reward, terminated)] += 1
        return label(arrival), terminated or truncated

    state, over = None, True
    for taken in range(_STEPS):
        if over or taken % _EPISODE == 0:
            state = label(env.reset()[0])
        if state not in offered:
            raise _refusal(f"it goes on in state {state!r}, for which P has no actions")
        state, over = step(state, offered[state][random.integers(len(offered[state]))])
    if label(env.reset()[0]) == label(getattr(base, "s", None)):
        # A state that is entered only as an episode ends is never acted in.
        live = {arrival for listed in table.values() for arrival, _, ends in listed if not ends}
        pairs = [pair for pair in table if pair[0] in live]
        for _, position in zip(range(_STEPS), cycle(random.permutation(len(pairs))), strict=False):
            env.reset()
            base.s = pairs[position][0]
            step(*pairs[position])
    return seen


def _compare(seen: Counter[Any], stated: Mapping[Any, float], what: str) -> None:
    tries, total = seen.total(), sum(stated.values())
    if abs(total - 1) > 0.03:  # the model's own check explains this better
        return
    for outcome in (*seen, *stated):
        share, chance = seen[outcome] / tries, stated.get(outcome, 0) / total
        if tries * special.rel_entr([share, 1 - share], [chance, 1 - chance]).sum() > _IMPLAUSIBLE:
            raise _refusal(
                f"{what} gave {outcome!r} in {seen[outcome]:,} of {tries:,} tries, where the stated chance is "
                f"{chance:.3g}"
            )
