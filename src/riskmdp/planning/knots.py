"""Kernels for shortfall curves: `W(s, b) = min_a sum(p * discount * W(s', (b - reward) / discount))`.

A curve's backup is that of a distribution: knots move to `reward + discount * knot` and kinks scale by `p`.
"""

import numpy as np
from numba import int64, uint64

from riskmdp.model.process import Graph
from riskmdp.planning.corridors import corridor, thin
from riskmdp.planning.envelope import HEIGHT, ROW, SLOPE, X, height_at, lower_envelope
from riskmdp.planning.merging import merge_runs
from riskmdp.planning.stores import ASIDE, CURRENT, EARLIER, PIECES, Store, Task
from riskmdp.planning.sweeps import hears
from riskmdp.runtime.jit import inlined, kernel

DONE, NEEDS_STORE, NEEDS_WORKSPACE = range(3)
# Setting rows aside pays at a node with this many outcomes.
_MANY_OUTCOMES = 18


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
            count = corridor(pieces, aside_size, store, 0, 0, task, width[node], work[1], False)
            store.begin[ASIDE, node], free = free, thin(work[1], count, task.side, store, free)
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
        count = corridor(best, size, store, old, old_end, task, width[node], work[1], task.in_place)
        if count:
            slot, end = CURRENT if task.in_place else EARLIER, thin(work[1], count, task.side, store, free)
            store.begin[slot, node], store.end[slot, node], store.changed[node] = free, end, True
            free = end
    return len(nodes), free, spent, DONE
