"""Kernels that back up many states, or follow many trials, over risk levels.

`values` is states x levels. `by_step` stacks these; its last layer stands for all later steps.
"""

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.levels.merge import Grid, Work, row_at, row_curve
from riskmdp.policies.levels import adjusted
from riskmdp.runtime.jit import inlined, kernel

_adjusted = inlined(adjusted)


@inlined
def better(curve: np.ndarray, other: np.ndarray, level: int, tie: float) -> bool:
    """Whether one Q-curve beats another at a level or, if they tie there, at the next that tells them apart."""
    for j in range(level, len(curve)):
        if abs(curve[j] - other[j]) > tie + 1e-13 * abs(other[j]):
            return curve[j] > other[j]
    return False


@kernel
def sweep(
    graph: Graph,
    first_row: np.ndarray,
    states: np.ndarray,
    grid: Grid,
    fixed: int,
    source: np.ndarray,
    target: np.ndarray,
    work: Work,
    curves: np.ndarray,
) -> float:
    """Back states up from `source` into `target`, and return the largest change.

    Each level takes its own best row, or, if `fixed` is not -1, the row that is best at that level.
    """
    best, curve, moved = curves[0], curves[1], 0.0
    for state in states:
        best[:] = 0.0
        for row in range(first_row[state], first_row[state + 1]):
            row_curve(graph, row, grid, source, work, curve)
            replaces = row == first_row[state] or (fixed >= 0 and better(curve, best, fixed, 0.0))
            for j in range(len(best)):
                if replaces or (fixed < 0 and curve[j] > best[j]):
                    best[j] = curve[j]
        for j in range(len(best)):
            moved = max(moved, abs(best[j] - source[state, j]))
            target[state, j] = best[j]
    return moved


@kernel
def sweep_steps(
    graph: Graph,
    steps: np.ndarray,
    states: np.ndarray,
    grid: Grid,
    fixed: int,
    by_step: np.ndarray,
    enough: float,
    work: Work,
    curves: np.ndarray,
) -> float:
    """Sweep each step's layer in turn, or until a sweep changes less than `enough`. Returns the last change."""
    size, last, moved = by_step.shape[1] - 1, len(by_step) - 1, np.inf
    for step in steps:
        first_row = graph.first_row[step * size if len(graph.first_row) > size + 1 else 0 :]
        moved = sweep(graph, first_row, states, grid, fixed, by_step[min(step + 1, last)], by_step[step], work, curves)
        if moved <= enough:
            break
    return moved


@kernel
def row_curves(graph: Graph, begin: int, grid: Grid, values: np.ndarray, work: Work, table: np.ndarray) -> None:
    for i in range(len(table)):
        row_curve(graph, begin + i, grid, values, work, table[i])


@inlined
def _later(by_step: np.ndarray, step: int) -> int:
    return min(step + 1, len(by_step) - 1)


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
