"""Kernels for nested backups: `V(s) = max_a measure(reward + discount * V(s'))`."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from riskmdp.measures import pointers
from riskmdp.model.process import Graph
from riskmdp.planning.relaxation import Chain
from riskmdp.runtime.jit import inlined, kernel


class Rule(NamedTuple):
    """What a backup needs beside the graph and the measure's formula."""

    discount: float
    parameters: np.ndarray
    neutral: bool
    averse: bool


class News(NamedTuple):
    """Which values have `moved` by more than `least` from those last `seen`, and the nodes that `heard` of it."""

    seen: np.ndarray
    moved: np.ndarray
    heard: np.ndarray
    least: float


@inlined
def hears(graph: Graph, node: int, moved: np.ndarray) -> bool:
    """Whether any of a node's successors has moved."""
    first, last = graph.first_row[node], graph.first_row[node + 1]
    for outcome in range(uint64(graph.first_outcome[first]), uint64(graph.first_outcome[last])):
        if moved[graph.successor[outcome]]:
            return True
    return False


@inlined
def row_average(graph: Graph, row: int, values: np.ndarray) -> float:
    total = 0.0
    # Unsigned indices spare Numba's check for negative ones, which is a third of this loop.
    for outcome in range(uint64(graph.first_outcome[row]), uint64(graph.first_outcome[row + 1])):
        total += graph.probability[outcome] * values[graph.successor[outcome]]
    return total


@inlined
def row_mean(graph: Graph, row: int, discount: float, values: np.ndarray) -> float:
    return graph.mean_reward[row] + discount * row_average(graph, row, values)


@inlined
def row_risk(graph: Graph, row: int, rule: Rule, formula: int, values: np.ndarray, scratch: np.ndarray) -> float:
    """The measure of a row's outcomes. Its distorted probabilities are left in `scratch[2]`."""
    begin = graph.first_outcome[row]
    size = graph.first_outcome[row + 1] - begin
    for i in range(uint64(size)):
        outcome = uint64(begin) + i
        scratch[0, i] = graph.reward[outcome] + rule.discount * values[graph.successor[outcome]]
        scratch[1, i] = graph.probability[outcome]
    return pointers.call(formula, scratch[0, :size], scratch[1, :size], rule.parameters, scratch[2, :size])


@inlined
def _hold(
    graph: Graph, node: int, row: int, value: float, rule: Rule, values: np.ndarray, chain: Chain, scratch: np.ndarray
) -> None:
    """Put the row that was just scored into the chain."""
    begin, entry = uint64(graph.first_outcome[row]), chain.begin[node]
    for i in range(uint64(graph.first_outcome[row + 1]) - begin):
        successor = graph.successor[begin + i]
        weight = rule.discount * (graph.probability[begin + i] if rule.neutral else scratch[2, i])
        chain.successor[entry], chain.weight[entry] = successor, weight
        entry += uint64(weight != 0)
        if not rule.neutral:
            value -= weight * values[successor]
    chain.end[node], chain.constant[node] = entry, graph.mean_reward[row] if rule.neutral else value


@kernel
def sweep(
    graph: Graph,
    nodes: np.ndarray,
    rule: Rule,
    formula: int,
    source: np.ndarray,
    target: np.ndarray,
    choice: np.ndarray,
    chain: Chain,
    news: News,
    scores: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float, int, int]:
    """Back the nodes up from `source` into `target`, and return the least and greatest change.

    With one array for both, this is Gauss-Seidel. `choice` holds each node's row, which is kept on a tie.
    Unless `news` is empty, nodes that have none are passed over. Unless `scores` is, it takes each row's Q-value or,
    for a row that trails by `news.least`, a bound above it. Also returns how many nodes heard news, and changed rows.
    """
    least, greatest, heard, switched = np.inf, -np.inf, 0, 0
    near = news.least if len(scores) else 0.0
    for state in range(len(news.seen)):
        news.moved[state] = abs(source[state] - news.seen[state]) > news.least
        news.seen[state] = source[state] if news.moved[state] else news.seen[state]
    for node in nodes:
        if len(news.seen):
            if not news.moved[node] and not hears(graph, node, news.moved):
                continue
            news.heard[heard], heard = node, heard + 1
        held = chosen = choice[node]
        if rule.neutral:
            best = row_mean(graph, held, rule.discount, source)
        else:
            best = row_risk(graph, held, rule, formula, source, scratch)
            _hold(graph, node, held, best, rule, source, chain, scratch)
        if len(scores):
            scores[held] = best
        for row in range(graph.first_row[node], graph.first_row[node + 1]):
            if row == held or graph.mean_reward[row] == -np.inf:  # that marks a row as closed
                continue
            value = row_mean(graph, row, rule.discount, source)
            if not rule.neutral and not (rule.averse and value <= best - near):
                value = row_risk(graph, row, rule, formula, source, scratch)
            if len(scores):
                scores[row] = value
            if value > best:
                best, chosen = value, row
                if not rule.neutral:
                    _hold(graph, node, row, best, rule, source, chain, scratch)
        if rule.neutral and (chosen != held or chain.end[node] == 0):
            _hold(graph, node, chosen, best, rule, source, chain, scratch)
        change = best - source[node]
        least, greatest = min(least, change), max(greatest, change)
        target[node], choice[node], switched = best, chosen, switched + (chosen != held)
        if len(news.seen) and abs(change) > news.least:
            news.moved[node] = True
    return least, greatest, heard, switched


@kernel
def score_rows(
    graph: Graph, begin: int, rule: Rule, formula: int, values: np.ndarray, scores: np.ndarray, scratch: np.ndarray
) -> None:
    """The Q-values of consecutive rows."""
    for i in range(len(scores)):
        if rule.neutral:
            scores[i] = row_mean(graph, begin + i, rule.discount, values)
        else:
            scores[i] = row_risk(graph, begin + i, rule, formula, values, scratch)


@kernel
def distort(
    graph: Graph,
    rows: np.ndarray,
    rule: Rule,
    formula: int,
    values: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The rows' Q-values, and the distorted probabilities of all their outcomes in turn."""
    filled = 0
    for position, row in enumerate(rows):
        scores[position] = row_risk(graph, row, rule, formula, values, scratch)
        for i in range(graph.first_outcome[row + 1] - graph.first_outcome[row]):
            weights[filled] = scratch[2, i]
            filled += 1


@kernel
def peel(
    graph: Graph,
    nodes: np.ndarray,
    rule: Rule,
    formula: int,
    sign: int,
    target: np.ndarray,
    outside: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Give nodes whose backup falls short of `target` their `outside` value. The others move up; returns how many."""
    kept = 0
    for node in nodes:
        best = -np.inf
        for row in range(graph.first_row[node], graph.first_row[node + 1]):
            best = max(best, row_risk(graph, row, rule, formula, values, scratch))
        if sign * (best - target[node]) >= 0:
            nodes[kept], kept = node, kept + 1
        else:
            values[node] = outside[node]
    return kept
