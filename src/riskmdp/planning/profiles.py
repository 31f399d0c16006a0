"""Kernels for profiles: what a state is worth as a function of the budget, piecewise linear with jumps.

Budgets here are discounted back to the start, so a step shifts them and does not stretch them.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from riskmdp.measures import pointers
from riskmdp.model.process import Graph
from riskmdp.planning.envelope import HEIGHT, ROW, SLOPE, X, height_at, lower_envelope
from riskmdp.planning.merging import merge_runs
from riskmdp.planning.thinning import thin
from riskmdp.policies.stepping import find_piece
from riskmdp.runtime.jit import kernel

DONE, NEEDS_ROOM, NEEDS_WORKSPACE = range(3)
# Pieces handled in one call, which Ctrl-C has to wait for.
_EFFORT = 5_000_000


class Table(NamedTuple):
    """Each state's pieces, a column each."""

    first: np.ndarray
    pieces: np.ndarray


class Menu(NamedTuple):
    """Either each row's least budget, to follow a policy; or the order in which to try rows, for the least loss."""

    edge: np.ndarray
    order: np.ndarray


class Space(NamedTuple):
    cursors: np.ndarray
    scratch: np.ndarray
    work: np.ndarray
    rough: np.ndarray
    """By state, a bound that holds at every budget, for when the width is infinite."""


class Backup(NamedTuple):
    """An outcome is worth `pay * reward + carry * profile(budget - shift * reward)`."""

    pay: float
    carry: float
    shift: float
    linear: bool
    """Whether outcomes are averaged. Under any other measure, profiles are kept as steps."""
    parameters: np.ndarray
    side: float
    """1 to keep above the truth, -1 to keep below."""
    tail: float
    chance: bool
    """Whether heights are probabilities."""
    scale: float = np.inf
    """Above this height, a loss has `leeway`."""
    plateau: float = np.inf


@kernel
def _row(
    graph: Graph, row: int, x: float, end: float, backup: Backup, formula: int, later: Table, space: Space, count: int
) -> int:
    """Add a row's profile from `x` to `end` to the `count` pieces in `work[2]`; their number, or -1 if too many."""
    (first, pieces), (cursors, scratch, work, _) = later, space
    cursor, runs, out = cursors[0], cursors[1], work[2]
    begin = graph.first_outcome[row]
    size = graph.first_outcome[row + 1] - begin
    events, height, slope = 0, 0.0, 0.0
    for i in range(size):
        successor, reward = graph.successor[begin + i], graph.reward[begin + i]
        spent = backup.shift * reward
        piece = cursor[i] = find_piece(first, pieces[X], successor, x - spent)
        last = find_piece(first, pieces[X], successor, end - spent)
        if count + events + last - piece + 4 > work.shape[2]:
            return -1
        scratch[0, i] = backup.pay * reward + backup.carry * height_at(pieces, piece, x - spent)
        scratch[1, i], runs[i] = graph.probability[begin + i], events
        height += scratch[1, i] * scratch[0, i]
        slope += scratch[1, i] * backup.carry * pieces[SLOPE, piece]
        for following in range(piece + 1, last + 1):
            work[0, 0, events], work[0, 1, events] = pieces[X, following] + spent, i
            events += 1
    merged = work[merge_runs(work, runs, size, events)]
    for event in range(events + 1):
        upto = min(merged[0, event], end) if event < events else end
        if upto > x:
            if upto - x > backup.plateau * backup.shift:  # afresh, as running sums keep a trace of steep slopes
                height = slope = 0.0
                for i in range(size):
                    height += scratch[1, i] * height_at(pieces, cursor[i], x - backup.shift * graph.reward[begin + i])
                    slope += scratch[1, i] * pieces[SLOPE, cursor[i]]
            if not backup.linear:
                height = pointers.call(
                    formula, scratch[0, :size], scratch[1, :size], backup.parameters, scratch[2, :size]
                )
            out[X, count], out[HEIGHT, count], out[SLOPE, count] = x, height, slope
            if backup.chance and height > 1 - 1e-14:  # certain, so that hopeless rows tie
                out[HEIGHT, count], out[SLOPE, count] = 1.0, 0.0
            elif backup.chance and max(height, height + slope * (upto - x)) < 1e-16 * backup.tail:  # or dust breeds
                out[HEIGHT, count], out[SLOPE, count] = 0.0, 0.0
            x, height, count = upto, height + slope * (upto - x), count + 1
        if event < events:
            i = int(merged[1, event])
            piece = cursor[i] = cursor[i] + 1
            weight = scratch[1, i] * backup.carry
            height += weight * (pieces[HEIGHT, piece] - height_at(pieces, piece - 1, pieces[X, piece]))
            slope += weight * (pieces[SLOPE, piece] - pieces[SLOPE, piece - 1])
            scratch[0, i] = backup.pay * graph.reward[begin + i] + backup.carry * pieces[HEIGHT, piece]
    out[X, count], out[HEIGHT, count], out[SLOPE, count] = end, 0.0, 0.0
    return count


@kernel
def _sure_row(graph: Graph, row: int, x: float, end: float, backup: Backup, later: Table, out: np.ndarray) -> int:
    """As `_row`, for the least loss where a row has one outcome, whose profile need only be moved."""
    first, pieces = later
    outcome = graph.first_outcome[row]
    successor, spent = graph.successor[outcome], backup.shift * graph.reward[outcome]
    piece, last = (find_piece(first, pieces[X], successor, x - spent), first[successor + 1] - 1)
    if last - piece + 4 > out.shape[1]:
        return -1
    count, height = uint64(0), height_at(pieces, piece, x - spent)
    for i in range(uint64(piece), uint64(last)):
        upto = pieces[X, i + uint64(1)] + spent
        if upto >= end:
            break
        out[X, count], out[HEIGHT, count], out[SLOPE, count] = x, height, pieces[SLOPE, i]
        count += uint64(upto > x)
        x, height, piece = max(x, upto), pieces[HEIGHT, i + uint64(1)], piece + 1
    out[X, count], out[HEIGHT, count], out[SLOPE, count] = x, height, pieces[SLOPE, piece]
    count += uint64(1)
    out[X, count], out[HEIGHT, count], out[SLOPE, count] = end, 0.0, 0.0
    return int64(count)


@kernel
def step_back(
    graph: Graph,
    menu: Menu,
    span: np.ndarray,
    backup: Backup,
    formula: int,
    width: np.ndarray,
    later: Table,
    now: Table,
    chosen: Table,
    space: Space,
    from_state: int,
    spare_room: int,
) -> tuple[int, int, int]:
    """Each state's profile over its span, a step earlier. Returns the state reached, the work, and why it stopped."""
    spent, states, work = 0, len(graph.first_row) - 1, space.work
    for state in range(from_state, states):
        if spent > _EFFORT:
            return state, spent, DONE
        x, high, first_row, last_row = (
            span[0, state],
            span[1, state],
            graph.first_row[state],
            graph.first_row[state + 1],
        )
        exact, spare, count, filled, picked = work[2], work[3], 0, now.first[state], chosen.first[state]
        if x < high and first_row == last_row:  # as good as ended
            ended = later.first[-2]
            count = later.first[-1] - ended
            if filled + count + spare_room > now.pieces.shape[1]:
                return state, spent, NEEDS_ROOM
            for i in range(count):
                for part in range(3):
                    now.pieces[part, filled + i] = later.pieces[part, ended + i]
            filled, count = filled + count, 0
        elif x < high and width[state] == np.inf:
            exact[X, 0], exact[HEIGHT, 0], exact[SLOPE, 0], exact[X, 1] = x, space.rough[state], 0.0, high
            x, count = high, 1
        for row in range(first_row, last_row if x < high else first_row):
            if len(menu.edge):
                end = high if row + 1 == last_row else min(high, backup.shift * menu.edge[row + 1])
                if end > x:
                    count, x = _row(graph, row, x, end, backup, formula, later, space, count), end
            else:
                tried = menu.order[row - graph.first_row[0]]
                if graph.first_outcome[tried + 1] - graph.first_outcome[tried] == 1:
                    length = _sure_row(graph, tried, x, high, backup, later, work[2])
                else:
                    length = _row(graph, tried, x, high, backup, formula, later, space, 0)
                exact = work[4] if row == first_row else exact
                count = -1 if length < 0 else lower_envelope(exact, count, work[2], length + 1, tried, 0.0, spare)
                exact, spare, spent = spare, exact, spent + length
            if count < 0:
                return state, spent, NEEDS_WORKSPACE
        spent += count
        if count and not len(menu.edge):
            count -= exact[X, count - 1] >= high  # each row's profile has a last piece that only marks its end
            exact[X, count] = high
        if max(filled, picked) + count + spare_room > now.pieces.shape[1]:
            return state, spent, NEEDS_ROOM
        for i in range(0 if len(menu.edge) else count):
            if i == 0 or exact[ROW, i] != exact[ROW, i - 1]:
                chosen.pieces[0, picked], chosen.pieces[1, picked] = exact[X, i], exact[ROW, i]
                picked += 1
        now.first[state + 1], chosen.first[state + 1] = (
            thin(exact, count, backup, min(width[state], 1e250), now.pieces, filled),
            picked,
        )
    return states, spent, DONE


@kernel
def widen(graph: Graph, edge: np.ndarray, shift: float, span: np.ndarray, used: np.ndarray, onward: np.ndarray) -> None:
    """From each state's span of budgets, mark the rows that can be taken, and widen the spans a step on."""
    for state in range(span.shape[1] - 1):
        last_row = graph.first_row[state + 1] - 1
        if last_row < graph.first_row[state]:
            onward[0, -1], onward[1, -1] = min(onward[0, -1], span[0, state]), max(onward[1, -1], span[1, state])
        for row in range(graph.first_row[state], last_row + 1):
            low = (
                span[0, state]
                if row == graph.first_row[state] or not len(edge)
                else max(span[0, state], shift * edge[row])
            )
            high = span[1, state] if row == last_row or not len(edge) else min(span[1, state], shift * edge[row + 1])
            if low < high:
                used[row - graph.first_row[0]] = True
                for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
                    successor, spent = graph.successor[outcome], shift * graph.reward[outcome]
                    margin = 2.0**-50 * abs(spent)  # so that rounding cannot close a span
                    onward[0, successor] = min(onward[0, successor], low - spent - margin - 2.0**-50 * abs(low))
                    onward[1, successor] = max(onward[1, successor], high - spent + margin + 2.0**-50 * abs(high))
