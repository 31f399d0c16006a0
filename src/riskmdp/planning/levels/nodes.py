"""Kernels that back up one node at a time. A node is a state and a column, and `values` is states x columns.

Column 0 is backed up by a nested measure. Under risk levels that is the worst case, and each further column
is a level above 0; under a nested objective there are no more.

So that Ctrl-C need not wait, a kernel that backs up stops after a time. It returns how many items it has done, or -1
if a search was too long.
"""

from typing import Any, NamedTuple

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.levels.merge import Grid, Work
from riskmdp.planning.levels.sweeps import NOISE
from riskmdp.planning.levels.vertices import Search, least
from riskmdp.planning.sweeps import Rule, row_mean, row_risk
from riskmdp.runtime.jit import inlined, kernel

_WORK_PER_CALL = 10**6


class Tools(NamedTuple):
    rule: Rule
    scratch: np.ndarray
    grid: Grid
    work: Work
    search: Search


class Queue(NamedTuple):
    """A ring of the states that await a backup, and for each state those that read its values."""

    ring: np.ndarray
    waiting: np.ndarray
    span: np.ndarray
    """Where the ring begins, and how many it holds."""
    first_reader: np.ndarray
    reader: np.ndarray


@inlined
def _score(graph: Graph, row: int, column: int, tools: Tools, formula: Any, values: np.ndarray) -> float:
    if graph.first_outcome[row] == graph.first_outcome[row + 1]:
        return 0.0
    if column == 0:
        tools.search.visited[0] += graph.first_outcome[row + 1] - graph.first_outcome[row]
        return row_risk(graph, row, tools.rule, formula, values[:, 0], tools.scratch)
    return least(graph, row, tools.grid, values, tools.grid.levels[column], tools.work, tools.search)


@kernel
def mix(
    graph: Graph,
    weights: np.ndarray,
    nodes: np.ndarray,
    twin: np.ndarray,
    place: np.ndarray,
    mixed: Graph,
    origin: np.ndarray,
) -> None:
    """Pool the rows that each node takes into row `2 * node` of `mixed`. The odd rows are spare room.

    Outcomes that are alike share a `twin`, and must become one, or nature could give them different levels.
    """
    for node in nodes:
        state, column = divmod(node, weights.shape[1])
        begin = end = mixed.first_outcome[2 * node]
        mixed.mean_reward[2 * node] = 0.0
        for row in range(graph.first_row[state], graph.first_row[state + 1]):
            if weights[row, column] > 0:
                mixed.mean_reward[2 * node] += weights[row, column] * graph.mean_reward[row]
                for outcome in range(graph.first_outcome[row], graph.first_outcome[row + 1]):
                    entry = place[twin[outcome]]
                    if not (begin <= entry < end and twin[origin[entry]] == twin[outcome]):
                        entry, end = end, end + 1
                        place[twin[outcome]], origin[entry], mixed.probability[entry] = entry, outcome, 0.0
                        mixed.successor[entry], mixed.reward[entry] = graph.successor[outcome], graph.reward[outcome]
                    mixed.probability[entry] += weights[row, column] * graph.probability[outcome]
        mixed.first_outcome[2 * node + 1] = end


@kernel
def distort(
    mixed: Graph,
    nodes: np.ndarray,
    tools: Tools,
    formula: Any,
    values: np.ndarray,
    scores: np.ndarray,
    distorted: np.ndarray,
) -> int:
    """Back up nodes of a mixed graph, and leave each outcome's distorted probability at its place in `distorted`."""
    tools.search.visited[0] = 0
    for i, node in enumerate(nodes):
        if tools.search.visited[0] > _WORK_PER_CALL:
            return i
        column, begin = node % values.shape[1], mixed.first_outcome[2 * node]
        scores[i] = _score(mixed, 2 * node, column, tools, formula, values)
        if np.isnan(scores[i]):
            return -1
        for j in range(mixed.first_outcome[2 * node + 1] - begin):
            if column == 0:
                distorted[begin + j] = tools.scratch[2, j]
            else:
                weight = tools.search.next_level[j] / tools.grid.levels[column]
                distorted[begin + j] = mixed.probability[begin + j] * weight
    return len(nodes)


@kernel
def improve(
    graph: Graph,
    states: np.ndarray,
    tools: Tools,
    formula: Any,
    values: np.ndarray,
    tie: float,
    best: np.ndarray,
    weights: np.ndarray,
) -> int:
    """The best Q-value at each of these states' nodes, and equal weights on the rows that reach it."""
    tools.search.visited[0] = 0
    for i, state in enumerate(states):
        if tools.search.visited[0] > _WORK_PER_CALL:
            return i
        rows = range(graph.first_row[state], graph.first_row[state + 1])
        for column in range(values.shape[1]):
            top, tied = -np.inf if len(rows) else 0.0, 0
            for row in rows:
                weights[row, column] = score = _score(graph, row, column, tools, formula, values)
                if np.isnan(score):
                    return -1
                top = max(top, score)
            for row in rows:
                weights[row, column] = weights[row, column] >= top - tie - 100 * NOISE * abs(top)
                tied += weights[row, column] > 0
            for row in rows:
                weights[row, column] /= tied
            best[state, column] = top
    return len(states)


@inlined
def _push(queue: Queue, state: int) -> None:
    if not queue.waiting[state]:
        place = queue.span[0] + queue.span[1]
        queue.ring[place if place < len(queue.ring) else place - len(queue.ring)] = state
        queue.waiting[state] = True
        queue.span[1] += 1


@kernel
def settle(
    mixed: Graph,
    states: np.ndarray,
    tools: Tools,
    formula: Any,
    queue: Queue,
    values: np.ndarray,
    enough: float,
) -> int:
    """Back these states up, and then whoever reads a value that moved by more than `enough`."""
    for state in states:
        _push(queue, state)
    width, spent, backups = values.shape[1], tools.search.visited, 0
    spent[0] = 0
    while queue.span[1] and spent[0] <= _WORK_PER_CALL:
        state, moved = queue.ring[queue.span[0]], False
        queue.span[0] = queue.span[0] + 1 if queue.span[0] + 1 < len(queue.ring) else 0
        queue.span[1] -= 1
        queue.waiting[state] = False
        for column in range(width):
            row = 2 * (state * width + column)
            if tools.rule.neutral:
                value = row_mean(mixed, row, tools.rule.discount, values[:, 0])
            else:
                value = _score(mixed, row, column, tools, formula, values)
            spent[0] += 1
            if np.isnan(value):
                return -1
            if abs(value - values[state, column]) > enough + NOISE * abs(value):
                values[state, column], moved = value, True
        backups += 1
        if moved:
            for entry in range(queue.first_reader[state], queue.first_reader[state + 1]):
                _push(queue, queue.reader[entry])
    return backups
