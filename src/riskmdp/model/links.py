"""Searching a graph that is given as links, each from an origin to a target."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def links(origin: np.ndarray, target: np.ndarray, size: int) -> Any:
    return sparse.csr_array((np.ones(len(origin), bool), (origin, target)), (size, size))


def reached(origin: np.ndarray, target: np.ndarray, size: int, starts: np.ndarray) -> np.ndarray:
    """For each node, whether it is one of the starts or they lead to it."""
    root = size
    graph = links(np.append(origin, np.full(len(starts), root)), np.append(target, starts), size + 1)
    found = np.zeros(size + 1, bool)
    found[csgraph.breadth_first_order(graph, root, return_predecessors=False)] = True
    return found[:root]
