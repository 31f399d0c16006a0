"""Rows that differ only by a sure reward, as do all the orders that leave a store with the same stock.

A step can then be taken in two: choose an afterstate and be paid that reward, and draw the afterstate's outcomes.
"""

from typing import NamedTuple

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.planning.accuracy import ROUNDING

# Two half steps are worth their while if they have no more than this share of the outcomes.
_WORTHWHILE = 0.35


class Halves(NamedTuple):
    choosing: Graph
    """The process's own nodes and rows. Each row has one outcome, whose successor is an afterstate."""
    drawing: Graph
    """A node and a row for each afterstate."""


def halves(process: Process) -> Halves | None:
    """None if too few rows are alike. A row's outcomes must be in order, as they are once pooled."""
    if process.layers > 1:
        return None
    graph = process.graph
    rows, sizes = np.arange(len(graph.mean_reward)), np.diff(graph.first_outcome)
    row, sure = ragged.owners(graph.first_outcome), graph.reward[graph.first_outcome[:-1]]
    rest = graph.reward - sure[row]
    marks = np.sin(graph.successor + 1000 * graph.probability + np.round(rest / process.typical_reward, 6))
    _, first, kind = np.unique(sizes + 1j * np.bincount(row, marks), return_index=True, return_inverse=True)

    # The marks only suggest a leader. A row follows it if they agree to within rounding.
    twin = np.arange(len(row)) + (graph.first_outcome[first[kind]] - graph.first_outcome[:-1])[row]
    noise = ROUNDING / 4 * (np.abs(graph.reward) + np.abs(sure[row]) + process.typical_reward)
    differs = (graph.successor != graph.successor[twin]) | (graph.probability != graph.probability[twin])
    differs |= np.abs(rest - rest[twin]) > noise
    leaders, afterstate = np.unique(np.where(np.bincount(row, differs) > 0, rows, first[kind]), return_inverse=True)
    if len(rows) + sizes[leaders].sum() > _WORTHWHILE * len(row):
        return None
    _, kept = ragged.members(graph.first_outcome, leaders)
    outcomes = graph.successor[kept], graph.probability[kept], rest[kept]
    return Halves(
        Graph.of(graph.first_row, np.arange(len(rows) + 1), afterstate, np.ones(len(rows)), sure),
        Graph.of(np.arange(len(leaders) + 1), ragged.offsets(sizes[leaders]), *outcomes),
    )
