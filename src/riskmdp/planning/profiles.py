"""Kernels for profiles: what a policy with a budget is worth from a state, as a function of that budget.

The action changes at the policy's edges, so a profile is piecewise linear with jumps. Budgets here are
discounted back to the start, so a step shifts them and does not stretch them.
"""

from typing import Any, NamedTuple

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.merging import merge_runs
from riskmdp.policies.stepping import find_piece
from riskmdp.runtime.jit import inlined, kernel

X, HEIGHT, SLOPE = range(3)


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


@inlined
def _at(pieces: np.ndarray, i: int, x: float) -> float:
    return pieces[HEIGHT, i] + pieces[SLOPE, i] * (x - pieces[X, i])


@kernel
def _exact(
    graph: Graph,
    edge: np.ndarray,
    state: int,
    low: float,
    high: float,
    backup: Backup,
    formula: Any,
    first: np.ndarray,
    later: np.ndarray,
    cursors: np.ndarray,
    scratch: np.ndarray,
    work: np.ndarray,
) -> int:
    """One state's profile from `low` to `high`, in `work[2]`; its number of pieces, or -1 if it does not fit."""
    cursor, runs, out = cursors[0], cursors[1], work[2]
    x, count, last_row = low, 0, graph.first_row[state + 1] - 1
    for row in range(graph.first_row[state], last_row + 1):
        row_end = high if row == last_row else min(high, backup.shift * edge[row + 1])
        if row_end <= x:
            continue
        begin = graph.first_outcome[row]
        size = graph.first_outcome[row + 1] - begin
        events, height, slope = 0, 0.0, 0.0
        for i in range(size):
            successor, reward = graph.successor[begin + i], graph.reward[begin + i]
            spent = backup.shift * reward
            piece = cursor[i] = find_piece(first, later[X], successor, x - spent)
            last = find_piece(first, later[X], successor, row_end - spent)
            if count + events + last - piece + 2 > work.shape[2]:
                return -1
            scratch[0, i] = backup.pay * reward + backup.carry * _at(later, piece, x - spent)
            scratch[1, i], runs[i] = graph.probability[begin + i], events
            height += scratch[1, i] * scratch[0, i]
            slope += scratch[1, i] * backup.carry * later[SLOPE, piece]
            for following in range(piece + 1, last + 1):
                work[0, 0, events], work[0, 1, events] = later[X, following] + spent, i
                events += 1
        merged = work[merge_runs(work, runs, size, events)]
        for event in range(events + 1):
            upto = min(merged[0, event], row_end) if event < events else row_end
            if upto > x:
                if not backup.linear:
                    height = formula(scratch[0, :size], scratch[1, :size], backup.parameters, scratch[2, :size])
                out[X, count], out[HEIGHT, count], out[SLOPE, count] = x, height, slope
                x, height, count = upto, height + slope * (upto - x), count + 1
            if event < events:
                i = int(merged[1, event])
                piece = cursor[i] = cursor[i] + 1
                weight = scratch[1, i] * backup.carry
                height += weight * (later[HEIGHT, piece] - _at(later, piece - 1, later[X, piece]))
                slope += weight * (later[SLOPE, piece] - later[SLOPE, piece - 1])
                scratch[0, i] = backup.pay * graph.reward[begin + i] + backup.carry * later[HEIGHT, piece]
    out[X, count] = high
    return count


@kernel
def _thin(exact: np.ndarray, count: int, backup: Backup, width: float, out: np.ndarray, filled: int) -> int:
    """Cover runs of pieces with single ones that stray to one side only, and return where they end."""
    begin = 0
    while begin < count:
        x, slope = exact[X, begin], exact[SLOPE, begin]
        height = exact[HEIGHT, begin] + backup.side * width * (backup.tail + min(abs(slope), 1.0)) / 2
        least, most = (-np.inf, np.inf) if backup.linear else (0.0, 0.0)
        end = begin
        while end < count:
            low, high = least, most
            room = backup.side * width * (backup.tail + min(abs(exact[SLOPE, end]), 1.0))
            for point in range(max(end, begin + 1), end + 2):
                rise, inverse = _at(exact, end, exact[X, point]) - height, 1 / (exact[X, point] - x)
                low, high = max(low, (rise + min(room, 0.0)) * inverse), min(high, (rise + max(room, 0.0)) * inverse)
            if low > high and end > begin:
                break
            least, most, end = low, high, end + 1
        if end == begin + 1 or least > most:
            height, end = exact[HEIGHT, begin], begin + 1
        else:
            slope = least if backup.side > 0 else most
            spare = np.inf
            for piece in range(begin, end):
                for point in range(piece, piece + 2):
                    apart = height + slope * (exact[X, point] - x) - _at(exact, piece, exact[X, point])
                    spare = min(spare, backup.side * apart)
            height -= backup.side * spare
        out[X, filled], out[HEIGHT, filled], out[SLOPE, filled] = x, height, slope
        filled, begin = filled + 1, end
    return filled


@kernel
def step_back(
    graph: Graph,
    edge: np.ndarray,
    span: np.ndarray,
    backup: Backup,
    formula: Any,
    width: np.ndarray,
    first: np.ndarray,
    later: np.ndarray,
    new_first: np.ndarray,
    now: np.ndarray,
    cursors: np.ndarray,
    scratch: np.ndarray,
    work: np.ndarray,
) -> bool:
    """Each state's profile over its span of budgets, a step earlier; False if the arrays are too short."""
    filled = 0
    for state in range(len(width)):
        if span[0, state] < span[1, state]:
            count = _exact(
                graph,
                edge,
                state,
                span[0, state],
                span[1, state],
                backup,
                formula,
                first,
                later,
                cursors,
                scratch,
                work,
            )
            if count < 0 or filled + count + 2 > now.shape[1]:
                return False
            filled = _thin(work[2], count, backup, width[state], now, filled)
        new_first[state + 1] = filled
    return True


@kernel
def widen(graph: Graph, edge: np.ndarray, shift: float, span: np.ndarray, used: np.ndarray, onward: np.ndarray) -> None:
    """From each state's span of budgets, mark the rows that can be taken, and widen the spans a step on."""
    for state in range(span.shape[1] - 1):
        last_row = graph.first_row[state + 1] - 1
        for row in range(graph.first_row[state], last_row + 1):
            low = span[0, state] if row == graph.first_row[state] else max(span[0, state], shift * edge[row])
            high = span[1, state] if row == last_row else min(span[1, state], shift * edge[row + 1])
            if low < high:
                used[row - graph.first_row[0]] = True
                for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
                    successor, spent = graph.successor[outcome], shift * graph.reward[outcome]
                    margin = 2.0**-50 * abs(spent)  # so that rounding cannot close a span
                    onward[0, successor] = min(onward[0, successor], low - spent - margin - 2.0**-50 * abs(low))
                    onward[1, successor] = max(onward[1, successor], high - spent + margin + 2.0**-50 * abs(high))
