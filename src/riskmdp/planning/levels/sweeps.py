"""Kernels that back up many states, or follow many trials, over risk levels.

`values` is states x levels. `by_step` stacks these; its last layer stands for all later steps.
"""

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.levels.merge import Grid, Work, row_at, row_curve
from riskmdp.policies.levels import adjusted
from riskmdp.runtime.jit import inlined, kernel

# A change below this share of a value is put down to rounding.
NOISE = 1e-14

_adjusted = inlined(adjusted)


@inlined
def _later(by_step: np.ndarray, step: int) -> int:
    return min(step + 1, len(by_step) - 1)


@inlined
def better(curve: np.ndarray, other: np.ndarray, level: int, tie: float) -> bool:
    """Whether one Q-curve beats another at a level or, if they tie there, at the next that tells them apart."""
    for j in range(level, len(curve)):
        if abs(curve[j] - other[j]) > tie + 1e-13 * abs(other[j]):
            return curve[j] > other[j]
    return False


@inlined
def _can_beat(graph: Graph, row: int, discount: float, values: np.ndarray, best: np.ndarray, bound: np.ndarray) -> bool:
    """A row is worth no more than if every outcome kept the level, which is far cheaper to work out."""
    bound[:] = graph.mean_reward[row]
    for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
        weight, successor = discount * graph.probability[outcome], graph.successor[outcome]
        for j in range(len(bound)):
            bound[j] += weight * values[successor, j]
    ahead = 0
    for j in range(len(bound)):
        ahead += bound[j] > best[j] + NOISE * abs(best[j])
    return ahead > 0


@kernel
def sweep(
    graph: Graph,
    steps: np.ndarray,
    states: np.ndarray,
    grid: Grid,
    fixed: int,
    by_step: np.ndarray,
    choice: np.ndarray,
    work: Work,
    curves: np.ndarray,
) -> float:
    """Back the states up at each step in turn. Returns the largest change that rounding does not explain.

    Each level takes its own best row or, if `fixed` is not -1, the row that is best at that level.
    `choice` holds the rows, counted within their states.
    """
    best, curve, size, moved = curves[0], curves[1], by_step.shape[1] - 1, 0.0
    for step in steps:
        source, target = by_step[_later(by_step, step)], by_step[step]
        first_row = graph.first_row[step * size if len(graph.first_row) > size + 1 else 0 :]
        for state in states:
            begin, rows = first_row[state], first_row[state + 1] - first_row[state]
            if rows == 0:
                continue
            held = min(choice[state, -1], rows - 1)
            row_curve(graph, begin + held, grid, source, work, best)
            choice[state, :] = held
            for row in range(rows):
                if row == held or not _can_beat(graph, begin + row, grid.discount, source, best, curve):
                    continue
                row_curve(graph, begin + row, grid, source, work, curve)
                replaces = fixed >= 0 and better(curve, best, fixed, 0.0)
                for j in range(len(best)):
                    if replaces or (fixed < 0 and curve[j] > best[j]):
                        best[j], choice[state, j] = curve[j], row
            for j in range(len(best)):
                moved = max(moved, abs(best[j] - source[state, j]) - NOISE * abs(best[j]))
                target[state, j] = best[j]
    return moved


@kernel
def choose(first_row: np.ndarray, table: np.ndarray, tie: float, choice: np.ndarray) -> None:
    """Each state's best row of a table of Q-values, at each level; -1 if it has none."""
    for state in range(len(choice)):
        for level in range(table.shape[1]):
            best = -1
            for row in range(first_row[state], first_row[state + 1]):
                if best < 0 or better(table[row], table[best], level, tie):
                    best = row
            choice[state, level] = best


@kernel
def row_curves(graph: Graph, begin: int, grid: Grid, values: np.ndarray, work: Work, table: np.ndarray) -> None:
    for i in range(len(table)):
        row_curve(graph, begin + i, grid, values, work, table[i])


@kernel
def distort(
    graph: Graph,
    grid: Grid,
    by_step: np.ndarray,
    step: np.ndarray,
    row: np.ndarray,
    level: np.ndarray,
    work: Work,
    scores: np.ndarray,
    next_level: np.ndarray,
) -> None:
    """Each entry's Q-value and, if there is room for them, the levels after its outcomes, end to end."""
    written = 0
    for i in range(len(row)):
        scores[i] = row_at(graph, row[i], grid, by_step[_later(by_step, step[i])], level[i], work)
        if len(next_level):
            for j in range(graph.first_outcome[row[i] + 1] - graph.first_outcome[row[i]]):
                next_level[written] = work.next_level[j]
                written += 1


@kernel
def follow(
    graph: Graph,
    grid: Grid,
    by_step: np.ndarray,
    step: np.ndarray,
    row: np.ndarray,
    outcome: np.ndarray,
    opening: np.ndarray,
    raising: float,
    lowering: float,
    work: Work,
    level: np.ndarray,
) -> None:
    held = 1.0
    for i in range(len(row)):
        level[i] = held = held if np.isnan(opening[i]) else opening[i]
        if outcome[i] >= 0:
            row_at(graph, row[i], grid, by_step[_later(by_step, step[i])], held, work)
            held = _adjusted(held, work.next_level[outcome[i] - graph.first_outcome[row[i]]], raising, lowering)
