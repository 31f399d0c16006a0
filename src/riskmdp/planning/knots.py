"""Kernels for shortfall curves: `W(s, b) = min_a sum(p * discount * W(s', (b - reward) / discount))`.

A stored curve is `W(b) = sum(kink * max(b - knot, 0))`, so its backup is that of a distribution: knots move
to `reward + discount * knot` and kinks scale by `p`. A curve being worked on has four rows: the knot, the
height there, the slope after it, and the model's row that gives it.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from riskmdp.model.process import Graph
from riskmdp.planning.accuracy import ROUNDING
from riskmdp.planning.envelope import HEIGHT, ROW, SLOPE, X, height_at, lower_envelope
from riskmdp.planning.merging import merge_runs
from riskmdp.planning.sweeps import hears
from riskmdp.runtime.jit import inlined, kernel

# Each node has three slots in a store: its curve, its curve a step earlier, and its best row by budget.
CURRENT, EARLIER, PIECES = range(3)
# With no steps, the second slot holds a curve below all the rows that are set aside.
ASIDE = EARLIER
DONE, NEEDS_STORE, NEEDS_WORKSPACE = range(3)
# A curve is left alone until its backup is this many corridors away.
_SETTLED = 1.5
# Setting rows aside pays at a node with this many outcomes.
_MANY_OUTCOMES = 18


class Store(NamedTuple):
    knot: np.ndarray
    kink: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    changed: np.ndarray
    """Whether each node's curve changed in the last sweep or this one."""
    aside: np.ndarray
    """Whether each row is so far from the best that it is left out, until `everything` is next backed up."""


class Task(NamedTuple):
    discount: float
    tail: float
    floor: float
    """A budget below every knot."""
    side: float
    """1 to keep above the truth, -1 to keep below."""
    in_place: bool
    """Whether this improves a stationary curve, or makes that of the step before."""
    everything: bool
    """Whether to back up even the nodes whose successors have not changed."""
    slack: float
    """If above 0, record the best row by budget; a preferred row may be this much worse."""
    regret: float
    """The share of what a row gives up in preference that is added to its curve."""
    descending: bool = False
    """Whether a lower curve is a mere guess, to be replaced for as long as it is above its backup anywhere."""
    margin: float = 0.0
    """If above 0, set aside the rows that are worse by this many corridors."""


@kernel
def _row_curve(graph: Graph, row: int, task: Task, store: Store, work: np.ndarray, runs: np.ndarray) -> int:
    """Sum a row's successors into `work[0]`, and return its length; -1 if it does not fit."""
    source = work[1]
    size = count = 0
    for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
        begin, end = store.begin[CURRENT, graph.successor[outcome]], store.end[CURRENT, graph.successor[outcome]]
        if size + end - begin + 1 > work.shape[2]:
            return -1
        runs[count] = size
        reward, probability = graph.reward[outcome], graph.probability[outcome]
        for i in range(uint64(end - begin)):
            source[0, uint64(size) + i] = reward + task.discount * store.knot[uint64(begin) + i]
            source[1, uint64(size) + i] = probability * store.kink[uint64(begin) + i]
        size, count = size + end - begin, count + 1
    source = work[1 + merge_runs(work[1:3], runs, count, size)]
    return _unpack(source[0], source[1], size, task.floor, work[0])


@inlined
def _unpack(knot: np.ndarray, kink: np.ndarray, size: int, floor: float, curve: np.ndarray) -> int:
    last, x, height, slope = uint64(0), floor, 0.0, 0.0
    curve[X, 0], curve[HEIGHT, 0], curve[SLOPE, 0] = x, height, slope
    for i in range(uint64(size)):
        last += uint64(knot[i] > x)
        height += slope * (knot[i] - x)
        x, slope = knot[i], slope + kink[i]
        curve[X, last], curve[HEIGHT, last], curve[SLOPE, last] = x, height, slope
    curve[SLOPE, last] = 1.0
    return int64(last) + 1


@kernel
def _corridor(
    curve: np.ndarray,
    size: int,
    store: Store,
    old: int,
    old_end: int,
    task: Task,
    width: float,
    out: np.ndarray,
    against_old: bool,
) -> int:
    """Points (budget, height, room to stray) for thinning; how many, or 0 if the old curve is close enough.

    The room is `width * (tail + slope)`, which moves CVaR by at most twice `width`. Upward it stops at the
    old curve. That keeps a backup from ever raising the upper curve, which guarantees the greedy policy.
    """
    old_x = old_height = old_slope = widest = 0.0
    i, count, moved = 0, 0, not against_old
    while i + 1 < size or old < old_end:
        next_own = curve[X, i + 1] if i + 1 < size else np.inf
        x = min(next_own, store.knot[old] if old < old_end else np.inf)
        slope = curve[SLOPE, i]
        i += next_own == x
        height = height_at(curve, i, x)
        room = width * (task.tail + max(min(slope, curve[SLOPE, i]), 0.0))
        if against_old:
            old_x, old_height = x, old_height + old_slope * (x - old_x)
            while old < old_end and store.knot[old] <= x:
                old, old_slope = old + 1, old_slope + store.kink[old]
            apart = task.side * (old_height - height)
            widest = max(widest, room)  # thinning cannot always win back what it gave up earlier
            moved |= (-apart if task.descending else apart - _SETTLED * widest) > 64 * ROUNDING * (
                height + abs(x) * slope
            )
            if task.side > 0:
                room = min(room, max(apart, 0.0))
        if task.descending:  # with some to spare, or it would never quite arrive
            height, room = max(height - width * task.tail / 2, 0.0), room / 2
        count = count if height > 0 else 0
        out[X, count], out[HEIGHT, count], out[2, count] = x, height, room
        count += 1
    return count if moved else 0


@kernel
def _thin(points: np.ndarray, count: int, side: float, store: Store, free: int) -> int:
    """Store a curve of few knots that stays in the corridor, and return where it ends.

    From each knot, the slopes that clear every point so far form an interval. When it empties, the
    segment ends at the point before, as near to the true curve as it may.
    """
    x, height, slope = points[X, 0], 0.0, 0.0
    least, most, last = 0.0, 1.0, 0
    i = 1
    while last < count - 1 or points[X, last] > x:
        if i < count:
            rise, inverse = points[HEIGHT, i] - height, 1 / (points[X, i] - x)
            noise = ROUNDING * (points[HEIGHT, i] + abs(x) * slope)
            low = max(least, (rise - noise + min(side, 0.0) * points[2, i]) * inverse)
            high = min(most, (rise + noise + max(side, 0.0) * points[2, i]) * inverse)
            if low > high and points[X, last] == x:  # a segment must reach one point, whatever rounding says
                low = high = min(max(rise * inverse, 0.0), 1.0)
            if low <= high:
                least, most, last, i = low, high, i, i + 1
                continue
        run = points[X, last] - x
        chosen = min(max((points[HEIGHT, last] - height) / run, least), most)
        store.knot[free], store.kink[free] = x, chosen - slope
        free += chosen != slope
        x, height, slope = points[X, last], height + chosen * run, chosen
        least, most = 0.0, 1.0
    store.knot[free], store.kink[free] = x, 1 - slope
    return free + (slope != 1)


@kernel
def _far_above(curve: np.ndarray, size: int, store: Store, node: int, margin: float, tail: float) -> bool:
    """Roughly, whether a row needs `margin` less budget to fall as short as the node does."""
    i, x, height, slope = 0, 0.0, 0.0, 0.0
    for old in range(store.begin[CURRENT, node], store.end[CURRENT, node]):
        x, height, slope = store.knot[old], height + slope * (store.knot[old] - x), slope + store.kink[old]
        while i + 1 < size and curve[X, i + 1] <= x - margin:
            i += 1
        if height_at(curve, i, x - margin) + margin * tail / 16 < height:
            return False
    return height_at(curve, size - 1, x - margin) >= height  # far out, only the mean counts


@inlined
def _greatest(preference: np.ndarray, first: int, last: int) -> float:
    greatest = -np.inf
    for row in range(first, last):
        greatest = max(greatest, preference[row])
    return greatest


@inlined
def _rank(preference: np.ndarray, row: int, first: int, last: int) -> float:
    """The share of a node's rows that are preferred to this one."""
    ahead = 0
    for other in range(first, last):
        ahead += preference[other] > preference[row] or (preference[other] == preference[row] and other < row)
    return ahead / (last - first)


@kernel
def back_up(
    graph: Graph,
    nodes: np.ndarray,
    task: Task,
    width: np.ndarray,
    preference: np.ndarray,
    store: Store,
    free: int,
    limit: int,
    work: np.ndarray,
    runs: np.ndarray,
    effort: int,
) -> tuple[int, int, int, int]:
    """Back the nodes up in turn, writing curves from `free` up to `limit`, for about `effort` knots of work.

    Returns how many nodes were finished, where the written curves end, the work done, and why it stopped.
    """
    spent, base = 0, graph.first_row[0]
    for position, node in enumerate(nodes):
        if spent > effort:
            return position, free, spent, DONE
        if not task.everything and not hears(graph, node, store.changed):
            continue
        first, last = graph.first_row[node], graph.first_row[node + 1]
        best, spare, pieces, spare_pieces = work[3], work[4], work[5], work[6]
        size = piece_count = int64(0)
        favourite = _greatest(preference, first - base, last - base) if task.regret > 0 else 0.0
        sifting = task.margin > 0 and graph.first_outcome[last] - graph.first_outcome[first] >= _MANY_OUTCOMES
        sifting, any_aside, aside_size = sifting and last - first > 1, False, int64(0)
        for row in range(first, last):
            if sifting and not task.everything and store.aside[row]:
                any_aside = True
                continue
            regret = task.regret * (favourite - preference[row - base]) if task.regret > 0 else 0.0
            length = _row_curve(graph, row, task, store, work, runs)
            if length >= 0 and sifting and task.everything:
                store.aside[row] = _far_above(work[0], length, store, node, task.margin * width[node], task.tail)
                if store.aside[row]:
                    any_aside, spent = True, spent + length
                    if task.side < 0:
                        aside_size = lower_envelope(pieces, aside_size, work[0], length, row, 0.0, spare_pieces)
                        pieces, spare_pieces = spare_pieces, pieces
                    if aside_size < 0:
                        return position, free, spent, NEEDS_WORKSPACE
                    continue
            if length >= 0 and task.slack > 0:
                lift = regret + task.slack * _rank(preference, row - base, first - base, last - base)
                piece_count = lower_envelope(pieces, piece_count, work[0], length, row, lift, spare_pieces)
                pieces, spare_pieces = spare_pieces, pieces
            if length < 0 or last - first == 1:
                best, size = work[0], length
            else:
                size = lower_envelope(best, size, work[0], length, row, regret, spare)
                best, spare = spare, best
            if size < 0 or piece_count < 0:
                return position, free, spent, NEEDS_WORKSPACE
            spent += length

        if aside_size:
            if free + aside_size > limit:
                return position, free, spent, NEEDS_STORE
            count = _corridor(pieces, aside_size, store, 0, 0, task, width[node], work[1], False)
            store.begin[ASIDE, node], free = free, _thin(work[1], count, task.side, store, free)
            store.end[ASIDE, node] = free
        if any_aside:  # backups only lower the upper curves and raise the lower ones, so these stand in for those rows
            slot = ASIDE if task.side < 0 else CURRENT
            begin, length = store.begin[slot, node], store.end[slot, node] - store.begin[slot, node]
            if length + 2 > work.shape[2]:
                return position, free, spent, NEEDS_WORKSPACE
            length = _unpack(store.knot[begin:], store.kink[begin:], length, task.floor, work[0])
            best, size = spare, lower_envelope(best, size, work[0], length, first, 0.0, spare)
            if size < 0:
                return position, free, spent, NEEDS_WORKSPACE

        old, old_end = store.begin[CURRENT, node], store.end[CURRENT, node]
        old_end = old_end if task.in_place else old
        if size + old_end - old > work.shape[2]:
            return position, free, spent, NEEDS_WORKSPACE
        if free + size + old_end - old + piece_count > limit:
            return position, free, spent, NEEDS_STORE
        if task.slack > 0:
            store.begin[PIECES, node] = free
            for i in range(piece_count):
                if i == 0 or pieces[ROW, i] != pieces[ROW, i - 1]:
                    store.knot[free], store.kink[free] = pieces[X, i] if i else -np.inf, pieces[ROW, i]
                    free += 1
            store.end[PIECES, node] = free
            if task.in_place:
                continue
        count = _corridor(best, size, store, old, old_end, task, width[node], work[1], task.in_place)
        if count:
            slot, end = CURRENT if task.in_place else EARLIER, _thin(work[1], count, task.side, store, free)
            store.begin[slot, node], store.end[slot, node], store.changed[node] = free, end, True
            free = end
    return len(nodes), free, spent, DONE
