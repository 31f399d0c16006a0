"""Where episodes can go, and where they can stay."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph

from riskmdp.model import ragged
from riskmdp.model.links import links, reached
from riskmdp.model.process import Process

# A smaller chance of leaving is lost when it is taken from 1.
_NO_CHANCE = 1e-15


def classes(origin: np.ndarray, target: np.ndarray, size: int) -> np.ndarray:
    """A number for each node, shared by those that can reach one another."""
    return csgraph.connected_components(links(origin, target, size), connection="strong")[1]


def origins(process: Process) -> np.ndarray:
    """The state of each outcome."""
    return ragged.owners(process.graph.first_outcome[process.graph.first_row])


def reachable(process: Process) -> np.ndarray:
    """For each state, whether the start can lead to it."""
    return reached(origins(process), process.graph.successor, process.size + 1, process.start)[:-1]


def cyclic(process: Process, among: np.ndarray) -> np.ndarray:
    """For each outcome, whether it lies on a cycle of those marked in `among`."""
    origin, target = origins(process), process.graph.successor
    group = classes(origin[among], target[among], process.size + 1)
    return among & (group[origin] == group[target])


def on_cycles(process: Process, states: np.ndarray) -> np.ndarray:
    """Those of the states that lie on cycles within them, the ones that pay or cost the most first."""
    if not len(states):
        return states
    origin = origins(process)
    outcomes = np.flatnonzero(cyclic(process, np.isin(origin, states) & np.isin(process.graph.successor, states)))
    outcomes = outcomes[np.argsort(-np.abs(process.graph.reward[outcomes]), kind="stable")]
    return origin[outcomes] if len(outcomes) else states


def closed(weights: Any) -> np.ndarray:
    """For each node of a chain, whether it is in a class that is never left. Rows may add up to less than 1."""
    entries = weights.tocoo()
    real = entries.data > _NO_CHANCE
    origin, target = entries.row[real], entries.col[real]
    group = classes(origin, target, weights.shape[0])
    kept = np.bincount(origin, entries.data[real] * (group[origin] == group[target]), len(group))
    return (np.bincount(group, kept < 1 - 16 * _NO_CHANCE) == 0)[group]


def end_components(process: Process, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows marked, those that can be taken again and again for ever; and each state's class."""
    graph, origin = process.graph, origins(process)
    row = ragged.owners(graph.first_outcome)
    while True:
        marked = rows[row]
        group = classes(origin[marked], graph.successor[marked], process.size + 1)
        staying = rows & (np.bincount(row, group[origin] != group[graph.successor], len(rows)) == 0)
        if (staying == rows).all():
            return rows, group
        rows = staying
