"""The backup of one row over risk levels (Gagne & Dayan's equations 12 to 14).

Each successor's `level * value` is linear between levels. Its slopes are the atoms of a distribution,
in rising order if the curve is convex, so the inner minimum is a merge that takes the worst share.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from riskmdp.model.process import Graph
from riskmdp.runtime.jit import inlined, kernel

# Atoms that agree to this share of their size are tied.
_TIE = 1e-11


class Grid(NamedTuple):
    """Rising levels from 0 to 1, the widths between them, and the discount."""

    levels: np.ndarray
    widths: np.ndarray
    leverage: np.ndarray
    """Each level over the width above it."""
    discount: float

    @classmethod
    def of(cls, levels: np.ndarray, discount: float) -> "Grid":
        widths = levels[1:] - levels[:-1]
        return cls(levels, widths, levels[:-1] / widths, float(discount))


class Work(NamedTuple):
    """Room for one row. `atoms` has a line per outcome, closed by infinity; the heap is keyed by each line's head."""

    atoms: np.ndarray
    heap: np.ndarray
    key: np.ndarray
    head: np.ndarray
    next_level: np.ndarray
    cuts: np.ndarray
    """If it has room: for each tail, how many atoms of each line lie wholly in it, and then the line that it cuts."""

    @classmethod
    def of(cls, outcomes: int, levels: int, with_cuts: bool = False) -> "Work":
        heap, head = np.empty((2, outcomes), np.uint64)
        cuts = np.empty((levels * with_cuts, outcomes + 1), np.uint64)
        return cls(np.full((outcomes, levels), np.inf), heap, np.empty(outcomes), head, np.empty(outcomes), cuts)


@inlined
def slope(values: np.ndarray, state: int, grid: Grid, level: int) -> float:
    """Of a state's `level * value`, from a place on the grid to the next."""
    above = values[state, uint64(level) + uint64(1)]
    return above + (above - values[state, level]) * grid.leverage[level]


@inlined
def load(graph: Graph, row: int, grid: Grid, values: np.ndarray, atoms: np.ndarray) -> float:
    """Fill in the atoms of a row's outcomes, and return its value at level 0."""
    begin, worst = graph.first_outcome[row], np.inf
    for i in range(uint64(graph.first_outcome[row + 1] - begin)):
        reward, successor = graph.reward[uint64(begin) + i], graph.successor[uint64(begin) + i]
        worst = min(worst, reward + grid.discount * values[successor, 0])
        for j in range(uint64(len(grid.widths))):
            atoms[i, j] = reward + grid.discount * slope(values, successor, grid, j)
    return worst


@inlined
def _sink(work: Work, size: int, place: int, line: int) -> None:
    """Put a line of atoms at a place in the heap, and move it down until its head is in order."""
    key = work.atoms[line, work.head[line]]
    while place + place + uint64(1) < size:
        child = place + place + uint64(1)
        if child + uint64(1) < size:
            child += uint64(work.key[child + uint64(1)] < work.key[child])
        if key <= work.key[child]:
            break
        work.heap[place], work.key[place], place = work.heap[child], work.key[child], child
    work.heap[place], work.key[place] = line, key


@kernel
def tail_means(probability: np.ndarray, widths: np.ndarray, tails: np.ndarray, work: Work, means: np.ndarray) -> float:
    """The mean of the worst share of the atoms, for each rising tail above 0. Returns the last atom taken."""
    size = uint64(len(probability))
    work.head[:size] = 0
    for line in range(len(probability) - 1, -1, -1):
        _sink(work, size, uint64(line), uint64(line))
    mass = total = atom = 0.0
    done = uint64(0)
    for left in range(len(probability) * len(widths), 0, -1):
        top, atom = work.heap[0], work.key[0]
        weight = probability[top] * widths[work.head[top]]
        while mass + weight >= tails[done] or left == 1:  # rounding can leave the whole mass just short of 1
            means[done] = atom + (total - mass * atom) / tails[done]
            if len(work.cuts):
                for line in range(size):
                    work.cuts[done, line] = work.head[line]
                work.cuts[done, size] = top
            done += uint64(1)
            if done == len(tails):
                return atom
        mass, total = mass + weight, total + weight * atom
        work.head[top] += uint64(1)
        _sink(work, size, uint64(0), top)
    return atom


@kernel
def share_out(probability: np.ndarray, widths: np.ndarray, level: float, work: Work) -> float:
    """The mean of the worst share `level` of the atoms. Each outcome's part in it is left in `work.next_level`."""
    parts = work.next_level
    parts[0] = level
    edge = tail_means(probability, widths, parts[:1], work, parts[:1])
    mean, tie = parts[0], _TIE * abs(edge)
    left, tied = level, 0.0
    for i in range(len(probability)):
        parts[i] = 0.0
        for j in range(len(widths)):
            if work.atoms[i, j] < edge - tie:
                parts[i] += widths[j]
            elif work.atoms[i, j] <= edge + tie:
                tied += probability[i] * widths[j]
        left -= probability[i] * parts[i]
    taken = min(max(left / tied, 0.0), 1.0) if tied > 0 else 0.0
    for i in range(len(probability)):
        for j in range(len(widths)):
            if edge - tie <= work.atoms[i, j] <= edge + tie:
                parts[i] += taken * widths[j]
        parts[i] = 1.0 if level == 1 else min(parts[i], 1.0)
    return mean


@kernel
def row_curve(graph: Graph, row: int, grid: Grid, values: np.ndarray, work: Work, curve: np.ndarray) -> None:
    """A row's Q-value at every level of the grid."""
    curve[0] = load(graph, row, grid, values, work.atoms)
    probability = graph.probability[graph.first_outcome[row] : graph.first_outcome[row + 1]]
    tail_means(probability, grid.widths, grid.levels[1:], work, curve[1:])


@kernel
def row_at(graph: Graph, row: int, grid: Grid, values: np.ndarray, level: float, work: Work) -> float:
    """A row's Q-value at any level. The level after each outcome is left in `work.next_level`."""
    worst = load(graph, row, grid, values, work.atoms)
    if level > 0:
        probability = graph.probability[graph.first_outcome[row] : graph.first_outcome[row + 1]]
        return share_out(probability, grid.widths, level, work)
    work.next_level[:] = 0.0
    return worst
