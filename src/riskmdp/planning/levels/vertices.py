"""The backup over risk levels where curves need not be convex, as under a policy that differs by level.

The least sum is at a vertex, where at most one outcome's level is off the grid. Branch and bound finds it:
the merge over convex envelopes is a lower bound, and an outcome that lands above its envelope has its
range of levels split.
"""

from typing import NamedTuple

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.levels.frozen import level_off
from riskmdp.planning.levels.merge import Grid, Work, load, share_out
from riskmdp.runtime.jit import inlined, kernel

_FAR = 1e300
_MOST_ATOMS = 10**7
_OUTCOME, _LOW, _HIGH, _MIDDLE = range(4)


class Search(NamedTuple):
    """Room for one row."""

    slopes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    splits: np.ndarray
    next_level: np.ndarray
    visited: np.ndarray
    """A running count of the atoms visited."""

    @classmethod
    def of(cls, outcomes: int, levels: int) -> "Search":
        low, high = np.empty((2, outcomes), np.int64)
        splits = np.empty((outcomes * levels, 4), np.int64)
        return cls(np.empty((outcomes, levels)), low, high, splits, np.empty(outcomes), np.zeros(1, np.int64))


@inlined
def _envelopes(probability: np.ndarray, grid: Grid, level: float, search: Search, atoms: np.ndarray) -> bool:
    """Fill in the atoms of each outcome's envelope over its range. Returns whether the ranges can make up `level`."""
    least = most = 0.0
    for i in range(len(probability)):
        low, high = search.low[i], search.high[i]
        least, most = least + probability[i] * grid.levels[low], most + probability[i] * grid.levels[high]
        for j in range(len(grid.widths)):
            atoms[i, j] = -_FAR if j < low else _FAR if j >= high else search.slopes[i, j]
        level_off(atoms[i], grid.widths, low, high)
    return least * (1 - 1e-13) <= level <= most * (1 + 1e-13)


@inlined
def _judge(probability: np.ndarray, grid: Grid, search: Search, work: Work) -> tuple[float, float, float, int]:
    """The sum at the levels just shared out, its excess over the envelopes, its size, and who has the most excess."""
    total = excess = size = most = 0.0
    culprit = -1
    for i in range(len(probability)):
        low, high, above = search.low[i], search.high[i], 0.0
        work.next_level[i] = level = min(max(work.next_level[i], grid.levels[low]), grid.levels[high])
        for j in range(high):
            mass = probability[i] * min(max(level - grid.levels[j], 0.0), grid.widths[j])
            total, size = total + mass * search.slopes[i, j], size + mass * abs(search.slopes[i, j])
            if j >= low:
                above += mass * (search.slopes[i, j] - work.atoms[i, j])
        excess += above
        if above > most and high - low > 1:
            most, culprit = above, i
    return total, excess, size, culprit


@kernel
def least(graph: Graph, row: int, grid: Grid, values: np.ndarray, level: float, work: Work, search: Search) -> float:
    """A row's Q-value at a level above 0, or NaN if the search is too long. See `search.next_level` for the levels."""
    probability = graph.probability[graph.first_outcome[row] : graph.first_outcome[row + 1]]
    load(graph, row, grid, values, search.slopes)
    atoms, splits = len(probability) * len(grid.widths), search.splits
    search.low[: len(probability)], search.high[: len(probability)] = 0, len(grid.widths)
    best, depth = np.inf, 0
    for _ in range(1 + _MOST_ATOMS // atoms):
        search.visited[0] += atoms
        if _envelopes(probability, grid, level, search, work.atoms):
            share_out(probability, grid.widths, level, work)
            total, excess, size, i = _judge(probability, grid, search, work)
            if total < best:
                best = total
                for outcome in range(len(probability)):
                    search.next_level[outcome] = work.next_level[outcome]
            if i >= 0 and total - excess < best - 2e-15 * size:
                middle = search.low[i] + 1
                while middle + 1 < search.high[i] and grid.levels[middle] < work.next_level[i]:
                    middle += 1
                splits[depth, _OUTCOME], splits[depth, _MIDDLE] = i, middle
                splits[depth, _LOW], splits[depth, _HIGH] = search.low[i], search.high[i]
                search.high[i], depth = middle, depth + 1
                continue
        while depth and splits[depth - 1, _MIDDLE] < 0:  # both halves are done
            depth -= 1
            search.low[splits[depth, _OUTCOME]] = splits[depth, _LOW]
        if depth == 0:
            return best / level
        split = splits[depth - 1]
        search.low[split[_OUTCOME]], search.high[split[_OUTCOME]], split[_MIDDLE] = split[_MIDDLE], split[_HIGH], -1
    return np.nan
