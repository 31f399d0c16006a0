"""One step backward or forward over states and modes. A mode is a value of the running totals."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from riskmdp.runtime.jit import inlined, kernel


class Links(NamedTuple):
    first_outcome: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    kind: np.ndarray


class Moves(NamedTuple):
    """Where each kind of outcome takes each mode. A kind has taps, each with an offset and a share.

    A tap takes mode m to `target[base[m] + offset]`. With no targets, it takes it to `m + drift + offset`, kept
    within the `width` modes of the next step. Going backward, it reads its own `block` of the later values, and adds
    what the way past those modes is worth: `beyond` holds that for each target, or else per mode below and above.
    """

    offset: np.ndarray
    share: np.ndarray
    block: np.ndarray
    base: np.ndarray
    target: np.ndarray
    drift: int
    width: int
    beyond: np.ndarray


class Drift(NamedTuple):
    """What is needed to follow how far one true total strays from the remembered one. All is in cells."""

    gain: np.ndarray
    """By kind."""
    before: np.ndarray
    """The total of each mode."""
    after: np.ndarray
    aversion: float


@inlined
def _add(into: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(into)):
        into[i] += factor * source[i]


@inlined
def _add_line(into: np.ndarray, height: float, slope: float, first: int) -> None:
    for i in range(len(into)):
        into[i] += height + slope * (first + i)


@inlined
def _pull(scores: np.ndarray, factor: float, chance: float, source: np.ndarray, moves: Moves, offset: int) -> None:
    if len(moves.target):
        for mode in range(len(scores)):
            scores[mode] += factor * source[moves.target[uint64(moves.base[mode] + offset)]]
        if chance and len(moves.beyond):
            for mode in range(len(scores)):
                scores[mode] += chance * moves.beyond[uint64(moves.base[mode] + offset)]
        return
    shift, top = offset + moves.drift, moves.width - 1
    begin = min(max(-shift, 0), len(scores))
    end = min(max(moves.width - shift, begin), len(scores))
    below, above = chance * moves.beyond[0], chance * moves.beyond[1]
    _add_line(scores[:begin], factor * source[0], below, shift)
    _add(scores[begin:end], factor, source[max(begin + shift, 0) :])
    _add_line(scores[end:], factor * source[top], above, end + shift - top)


@inlined
def _score(links: Links, row: int, moves: Moves, later: np.ndarray, scores: np.ndarray, pooled: np.ndarray) -> None:
    """Add a row's expected later value. Where a move is dear, outcomes of one kind are pooled before it."""
    end, pooling, dear = links.first_outcome[row + 1], False, len(moves.block) > 1 or len(moves.target) > 0
    together = 0.0
    for outcome in range(links.first_outcome[row], end):
        kind, chance = links.kind[outcome], links.probability[outcome]
        source = later[min(int64(links.successor[outcome]), len(later) - 1)]
        more = dear and outcome + 1 < end and links.kind[outcome + 1] == kind
        together = together + chance if pooling else chance
        if pooling:
            _add(pooled, chance, source)
        elif more:
            for i in range(len(pooled)):
                pooled[i] = chance * source[i]
        for tap in range(0 if more else len(moves.block)):
            share, block = moves.share[kind, tap], moves.block[tap]
            if share:
                values, factor = (pooled if pooling else source)[block * moves.width :], 1.0 if pooling else chance
                _pull(scores, factor * share, together * share * (block == 0), values, moves, moves.offset[kind, tap])
        pooling = more


@kernel
def step_back(
    links: Links,
    first_row: np.ndarray,
    moves: Moves,
    rewards: np.ndarray,
    worth: float,
    decided: int,
    slope: float,
    later: np.ndarray,
    now: np.ndarray,
    table: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The best value and row of each state and mode. The last row of `later` is for episodes that have ended.

    The first `decided` modes take the row of the next one, and lie on a line through its value. `moves` begins there.
    """
    modes = table.shape[1] - decided
    scores, pooled = scratch[:modes], scratch[modes : modes + later.shape[1]]
    for state in range(len(table)):
        best, chosen = now[state][decided:], table[state][decided:]
        for mode in range(modes):
            best[mode], chosen[mode] = 0.0, 0
        for choice in range(first_row[state + 1] - first_row[state]):
            row = first_row[state] + choice
            reward = worth * rewards[row]
            for mode in range(modes):
                scores[mode] = reward
            _score(links, row, moves, later, scores, pooled)
            for mode in range(modes):
                # Rounding alone must not change the choice, or the policy would be in needlessly many pieces.
                better = (choice == 0) | (scores[mode] > best[mode] + 1e-14 * abs(best[mode]))
                best[mode] = scores[mode] if better else best[mode]
                chosen[mode] = choice if better else chosen[mode]
        for mode in range(decided):
            now[state, mode], table[state, mode] = best[0] - slope * (decided - mode), chosen[0]


@inlined
def _strayed(added: float, aversion: float) -> tuple[float, float]:
    """What more drift multiplies channel 1 by, and what it adds."""
    if not aversion:
        return 1.0, added
    change = math.expm1(-aversion * added)
    return 1 + change, -change / aversion


@inlined
def _push_each(
    now: np.ndarray, modes: range, factor: float, later: np.ndarray, moves: Moves, offset: int, drift: Drift, kind: int
) -> None:
    shift, moved, kept, added = offset + moves.drift, np.nan, 1.0, 0.0
    for mode in modes:
        to = (
            moves.target[moves.base[mode] + offset] if len(moves.target) else min(max(mode + shift, 0), moves.width - 1)
        )
        later[0, to] += factor * now[0, mode]
        if len(now) > 1:
            if drift.after[to] - drift.before[mode] != moved:
                moved = drift.after[to] - drift.before[mode]
                kept, added = _strayed(drift.gain[kind] - moved, drift.aversion)
            later[1, to] += factor * (kept * now[1, mode] + added * now[0, mode])
            later[2, to] += factor * (now[2, mode] + added * (2 * now[1, mode] + added * now[0, mode]))


@inlined
def _push(
    now: np.ndarray,
    begin: int,
    end: int,
    factor: float,
    later: np.ndarray,
    moves: Moves,
    offset: int,
    drift: Drift,
    kind: int,
) -> None:
    """Modes that all move as far go together, which is far quicker."""
    shift = offset + moves.drift
    first = end if len(moves.target) else min(max(-shift, begin), end)
    last = min(max(moves.width - shift, first), end)
    for side in range(2):
        _push_each(
            now, range(last if side else begin, end if side else first), factor, later, moves, offset, drift, kind
        )
    if first == last:
        return
    chance, there = now[0, first:last], slice(first + shift, last + shift)
    _add(later[0, there], factor, chance)
    if len(now) > 1:
        kept, added = _strayed(drift.gain[kind] - (drift.after[first + shift] - drift.before[first]), drift.aversion)
        mean, square, means, squares = now[1, first:last], now[2, first:last], later[1, there], later[2, there]
        for i in range(len(chance)):
            means[i] += factor * (kept * mean[i] + added * chance[i])
        for i in range(0 if drift.aversion else len(chance)):
            squares[i] += factor * (square[i] + added * (2 * mean[i] + added * chance[i]))


@kernel
def step_forward(
    links: Links,
    first_row: np.ndarray,
    moves: Moves,
    table: np.ndarray,
    worth: float,
    drift: Drift,
    now: np.ndarray,
    later: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Carry the chance of each (state, channel, mode) on by a step, and add to the discounted visits of each row.

    Channel 0 is the chance. With three, the others are it times the mean and mean square of the drift; with an
    aversion a, channel 1 is for `(1 - exp(-a drift)) / a`.
    """
    modes, ended = table.shape[1], len(later) - 1
    for state in range(len(table)):
        here, chosen = now[state], table[state]
        if first_row[state] == first_row[state + 1]:
            continue
        end = 0
        while end < modes:
            begin, chance = end, 0.0
            while end < modes and chosen[end] == chosen[begin] and here[0, end] > 0:
                chance += here[0, end]
                end += 1
            if end == begin:
                end += 1
                continue
            row = first_row[state] + chosen[begin]
            visits[row] += worth * chance
            for outcome in range(links.first_outcome[row], links.first_outcome[row + 1]):
                kind, there = links.kind[outcome], later[min(int64(links.successor[outcome]), ended)]
                for tap in range(len(moves.block)):
                    factor = links.probability[outcome] * moves.share[kind, tap]
                    if factor:
                        _push(here, begin, end, factor, there, moves, moves.offset[kind, tap], drift, kind)


@kernel
def widen(
    links: Links, first_row: np.ndarray, worth: float, amounts: np.ndarray, now: np.ndarray, later: np.ndarray
) -> tuple[float, float]:
    """Carry each state's least and greatest total on by a step. Returns the extremes, or 0 if nothing goes on."""
    for state in range(len(later)):
        later[state, 0], later[state, 1] = np.inf, -np.inf
    least, most = np.inf, -np.inf
    for state in range(len(now) - 1):
        if now[state, 0] <= now[state, 1]:
            for outcome in range(links.first_outcome[first_row[state]], links.first_outcome[first_row[state + 1]]):
                to, amount = links.successor[outcome], worth * amounts[links.kind[outcome]]
                later[to, 0] = min(later[to, 0], now[state, 0] + amount)
                later[to, 1] = max(later[to, 1], now[state, 1] + amount)
                least, most = min(least, later[to, 0]), max(most, later[to, 1])
    return (least, most) if least <= most else (0.0, 0.0)
