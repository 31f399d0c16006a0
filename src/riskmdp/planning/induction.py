"""Kernels for backward induction."""

import numpy as np

from riskmdp.model.process import Graph
from riskmdp.planning.accuracy import ROUNDING
from riskmdp.planning.sweeps import Rule, row_average, row_mean, row_risk
from riskmdp.runtime.jit import kernel


@kernel
def _step_back(
    graph: Graph,
    nodes: np.ndarray,
    rule: Rule,
    formula: int,
    reward_size: np.ndarray,
    later: np.ndarray,
    now: np.ndarray,
    choice: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """One step of backward induction. Rows that tie are told apart by their mean.

    `later` and `now` have three rows: the value, the mean under the chosen rows, and the rounding error.
    """
    values, means, errors = later[0], later[1], later[2]
    for node in nodes:
        best = best_mean = best_error = 0.0
        chosen = -1
        for row in range(graph.first_row[node], graph.first_row[node + 1]):
            value = row_mean(graph, row, rule.discount, values)
            if chosen >= 0 and rule.averse and value < best - 2 * best_error:
                continue
            if not rule.neutral:
                value = row_risk(graph, row, rule, formula, values, scratch)
            gain = value - best
            if chosen >= 0 and gain < -2 * best_error:
                continue
            mean = value if rule.neutral else row_mean(graph, row, rule.discount, means)
            error = ROUNDING * (abs(value) + reward_size[row]) + rule.discount * row_average(graph, row, errors)
            if chosen < 0 or gain > 2 * best_error:
                best, best_mean, best_error, chosen = value, mean, error, row
            elif mean > best_mean:
                best, best_mean, best_error, chosen = value, mean, max(error, best_error - gain), row
            else:
                best_error = max(best_error, gain + error)
        now[0, node], now[1, node], now[2, node], choice[node] = best, best_mean, best_error, chosen


@kernel
def steps_back(
    graph: Graph,
    nodes: np.ndarray,
    rule: Rule,
    formula: int,
    reward_size: np.ndarray,
    parameters: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`_step_back` for each of some steps, with its own row of parameters. Step t's values are `values[t % 2]`."""
    size = choice.shape[1]
    for position, step in enumerate(steps):
        first_row = graph.first_row[min(step * size, len(graph.first_row) - 1 - size) :]
        layer = Graph(
            first_row, graph.first_outcome, graph.successor, graph.probability, graph.reward, graph.mean_reward
        )
        now = Rule(rule.discount, parameters[position], rule.neutral, rule.averse)
        _step_back(
            layer, nodes, now, formula, reward_size, values[1 - step % 2], values[step % 2], choice[step], scratch
        )
