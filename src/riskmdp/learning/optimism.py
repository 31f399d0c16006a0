"""The kernels of `PrimalDual`: its counts, and its optimistic sweep over (step, state, budget)."""

from typing import NamedTuple

import numpy as np

from riskmdp.learning.budgets import spacings
from riskmdp.learning.protocol import ACTION, NEXT_STATE, STATE, STEP, TERMINAL
from riskmdp.runtime.jit import inlined, kernel

SUCCESSOR, COUNT, LINK = range(3)


class Counts(NamedTuple):
    """The empirical model. Each (step, state, action) heads a linked list of the outcomes seen there."""

    visits: np.ndarray
    reward: np.ndarray
    head: np.ndarray
    outcome: np.ndarray
    """A row each: the successor, how often it was seen, and the next in the list or -1."""
    gain: np.ndarray
    starts: np.ndarray
    ranges: np.ndarray
    """The least and greatest reward, and the least and greatest gain."""


class Optimism(NamedTuple):
    """A bonus is its constant over `visits ** power`."""

    reward_bonus: float
    utility_bonus: float
    power: float
    most_reward: float
    most_utility: float
    spacing: float
    fewest: int
    """The fewest spacings that one step can gain."""
    most: int


@kernel
def record(
    counts: Counts,
    used: int,
    codes: np.ndarray,
    values: np.ndarray,
    column: int,
    signs: tuple[float, float],
    discount: float,
    spacing: float,
) -> tuple[int, bool]:
    """Count some steps, with gains rounded up if `spacing` is not 0.

    Returns the outcomes in use, and whether any outcome is new or any range has grown.
    """
    news, ranges = False, counts.ranges
    for i in range(len(codes)):
        choice = (codes[i, STEP], codes[i, STATE], codes[i, ACTION])
        weight = discount ** codes[i, STEP]
        reward, gain = signs[0] * weight * values[i, 0], signs[1] * weight * values[i, column]
        if not (ranges[0] <= reward <= ranges[1] and ranges[2] <= gain <= ranges[3]):
            ranges[0], ranges[1] = min(ranges[0], reward), max(ranges[1], reward)
            ranges[2], ranges[3], news = min(ranges[2], gain), max(ranges[3], gain), True
        gain = spacing * spacings(gain, spacing) if spacing else gain
        successor = len(counts.starts) if codes[i, TERMINAL] else codes[i, NEXT_STATE]
        counts.visits[choice] += 1
        counts.reward[choice] += reward
        entry = counts.head[choice]
        while entry >= 0 and (counts.outcome[entry, SUCCESSOR] != successor or counts.gain[entry] != gain):
            entry = counts.outcome[entry, LINK]
        if entry < 0:
            entry, used, news = used, used + 1, True
            counts.outcome[entry, SUCCESSOR], counts.outcome[entry, COUNT], counts.gain[entry] = successor, 0, gain
            counts.outcome[entry, LINK], counts.head[choice] = counts.head[choice], entry
        counts.outcome[entry, COUNT] += 1
    return used, news


@inlined
def _fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@inlined
def _add(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += weight * source[i]


@inlined
def _keep_better(
    q: np.ndarray, best: np.ndarray, caps: tuple[float, float], multiplier: float, action: int, chosen: np.ndarray
) -> None:
    """Ties in the Lagrangian go to the safer action, as they would at a slightly larger multiplier."""
    for i in range(len(chosen)):
        reward, utility = min(q[0][i], caps[0]), min(q[1][i], caps[1])
        lead = (reward - best[0][i]) + multiplier * (utility - best[1][i])
        better = (lead > 0) | ((lead == 0) & (utility > best[1][i]))
        best[0][i], best[1][i] = reward if better else best[0][i], utility if better else best[1][i]
        chosen[i] = action if better else chosen[i]


@kernel
def sweep_step(
    counts: Counts,
    allowed: np.ndarray,
    hope: Optimism,
    multiplier: float,
    step: int,
    values: np.ndarray,
    source: np.ndarray,
    table: np.ndarray,
) -> None:
    """Back up the visited states of one step, at the budgets that some threshold can lead to.

    `values` is by (parity of the step, slot, reward or utility, budget). After a slot for each state come those
    for the end, for any state not yet visited, and for scratch. `source` gives each state's slot, by parity.
    """
    horizon, size, actions = allowed.shape
    now, later, span = step & 1, 1 - (step & 1), hope.most - hope.fewest
    low, high = (horizon - step) * hope.most, (2 * horizon * span + 1) + (horizon - step) * hope.fewest
    caps = ((horizon - step) * hope.most_reward, hope.most_utility)
    q = (values[now, size + 2, 0, low:high], values[now, size + 2, 1, low:high])
    for kind in range(2):
        _fill(values[now, size + 1, kind], caps[kind])
    for state in range(size):
        visited = idle = 0
        for action in range(actions):
            visited += counts.visits[step, state, action]
            idle += not allowed[step, state, action]
        source[now, state] = state if visited else size + (idle < actions)
        if not visited:
            continue
        best = (values[now, state, 0, low:high], values[now, state, 1, low:high])
        _fill(best[0], -np.inf)
        _fill(best[1], 0.0)
        for action in range(actions):
            if not allowed[step, state, action]:
                continue
            visits = counts.visits[step, state, action]
            doubt = 1 / visits**hope.power if visits else np.inf
            mean = counts.reward[step, state, action] / max(visits, 1)
            _fill(q[0], mean + hope.reward_bonus * doubt if visits else np.inf)
            _fill(q[1], hope.utility_bonus * doubt if visits else np.inf)
            entry = counts.head[step, state, action]
            while entry >= 0:
                slot = source[later, counts.outcome[entry, SUCCESSOR]] if step + 1 < horizon else size
                shift = min(max(spacings(counts.gain[entry], hope.spacing), hope.fewest), hope.most)
                for kind in range(2):
                    onward = values[later, slot, kind, low - shift : high - shift]
                    _add(q[kind], counts.outcome[entry, COUNT] / visits, onward)
                entry = counts.outcome[entry, LINK]
            _keep_better(q, best, caps, multiplier, action, table[step, state, low:high])


@kernel
def sweep(
    counts: Counts,
    allowed: np.ndarray,
    hope: Optimism,
    multiplier: float,
    steps: tuple[int, int],
    values: np.ndarray,
    source: np.ndarray,
    table: np.ndarray,
) -> tuple[int, float]:
    """Back up a range of steps. If that reaches step 0, returns the best first budget and its `tau + Vg`."""
    horizon, size, _ = allowed.shape
    for step in range(steps[1] - 1, steps[0] - 1, -1):
        sweep_step(counts, allowed, hope, multiplier, step, values, source, table)
    if steps[0] > 0:
        return 0, 0.0
    zero = horizon * (hope.most - hope.fewest)
    low, high = zero + horizon * hope.fewest, zero + horizon * hope.most + 1
    opening, episodes = values[0, size + 2], counts.starts.sum()
    for kind in range(2):
        _fill(opening[kind], 0.0 if episodes else values[0, size + 1, kind, 0])
        for state in range(size):
            if counts.starts[state]:
                _add(opening[kind, low:high], counts.starts[state] / episodes, values[0, source[0, state], kind, low:])
    start, best, best_level = low, -np.inf, -np.inf
    for budget in range(low, high):
        level = (budget - zero) * hope.spacing + opening[1, budget]
        worth = opening[0, budget] + multiplier * level
        if worth > best or (worth == best and level > best_level):
            start, best, best_level = budget, worth, level
    return start, best_level
