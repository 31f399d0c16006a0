"""Kernels for cheap steps over risk levels, with the agent's choices and nature's distortions held fixed."""

from typing import Any

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.levels.merge import Grid, Work, row_curve, slope
from riskmdp.planning.relaxation import Chain
from riskmdp.runtime.jit import inlined, kernel


@inlined
def _link(chain: Chain, node: int, successor: Any, weight: float, values: np.ndarray, level: Any) -> None:
    if weight > 0:
        entry = chain.end[node]
        chain.successor[entry], chain.weight[entry] = successor * values.shape[1] + level, weight
        chain.constant[node] -= weight * values[successor, level]
        chain.end[node] += 1


@inlined
def _link_worst(graph: Graph, row: int, discount: float, values: np.ndarray, chain: Chain, node: int) -> None:
    worst, successor = np.inf, graph.successor[0]
    for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
        value = graph.reward[outcome] + discount * values[graph.successor[outcome], 0]
        if value < worst:
            worst, successor = value, graph.successor[outcome]
    _link(chain, node, np.int64(successor), discount, values, 0)


@inlined
def _link_tail(
    graph: Graph, row: int, grid: Grid, level: int, values: np.ndarray, cuts: np.ndarray, chain: Chain, node: int
) -> None:
    begin, size = graph.first_outcome[row], graph.first_outcome[row + 1] - graph.first_outcome[row]
    left, scale, cut = grid.levels[level], grid.discount / grid.levels[level], np.int64(cuts[size])
    for i in range(size):
        mass = graph.probability[begin + i] * grid.levels[cuts[i]]
        left -= mass
        if i != cut:
            _link(chain, node, np.int64(graph.successor[begin + i]), scale * mass, values, np.int64(cuts[i]))
    chance, below, successor = (
        graph.probability[begin + cut],
        np.int64(cuts[cut]),
        np.int64(graph.successor[begin + cut]),
    )
    above = min(max(left / grid.widths[below], 0.0), chance)
    _link(chain, node, successor, scale * (chance - above) * grid.levels[below], values, below)
    _link(chain, node, successor, scale * above * grid.levels[below + 1], values, below + 1)


@kernel
def freeze(
    graph: Graph,
    states: np.ndarray,
    grid: Grid,
    values: np.ndarray,
    choice: np.ndarray,
    work: Work,
    curve: np.ndarray,
    chain: Chain,
) -> None:
    """Write the backups of the chosen rows as a linear chain over the nodes `state * levels + level`."""
    for state in states:
        row = -1
        for level in range(len(curve)):
            if row != graph.first_row[state] + choice[state, level]:
                row = graph.first_row[state] + choice[state, level]
                row_curve(graph, row, grid, values, work, curve)
            node = state * len(curve) + level
            chain.end[node], chain.constant[node] = chain.begin[node], curve[level]
            if level == 0:
                _link_worst(graph, row, grid.discount, values, chain, node)
            else:
                _link_tail(graph, row, grid, level, values, work.cuts[level - 1], chain, node)


@inlined
def level_off(slopes: np.ndarray, widths: np.ndarray, begin: int, end: int) -> bool:
    """Pool slopes that fall, which gives the greatest convex curve below theirs. Returns whether any fell."""
    fell = False
    for last in range(begin + 1, end):
        first, pooled, width = last, slopes[last], widths[last]
        while first > begin and slopes[first - 1] > pooled:
            first -= 1
            width += widths[first]
            pooled += (slopes[first] - pooled) * widths[first] / width
            fell = True
        slopes[first : last + 1] = pooled
    return fell


@kernel
def make_convex(states: np.ndarray, grid: Grid, values: np.ndarray, slopes: np.ndarray) -> None:
    """Steps along a chain can bend a curve, and the merge needs it convex."""
    levels, widths = grid.levels, grid.widths
    for state in states:
        curve = values[state]
        for j in range(len(widths)):
            slopes[j] = slope(values, state, grid, j)
        if level_off(slopes, widths, 0, len(widths)):
            for j in range(len(widths)):
                curve[j + 1] = (curve[j] * levels[j] + slopes[j] * widths[j]) / levels[j + 1]
