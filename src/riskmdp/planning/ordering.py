"""An order for Gauss-Seidel sweeps, in which news from the best states reaches all others in one sweep."""

import numpy as np
from numba import int64, uint64

from riskmdp.model import ragged
from riskmdp.model.process import Graph
from riskmdp.runtime.jit import kernel


def outward(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """Every state, each after those of its successors that are fewer steps from the `sources`."""
    size = len(graph.first_row) - 1
    counts = np.zeros(size, np.int64)
    _list_origins(graph, np.full(size + 1, -1), counts, np.zeros(0, np.uint32))
    first = ragged.offsets(counts)
    origins, order, stack = (np.empty(length, np.uint32) for length in (first[-1], size, size))
    _list_origins(graph, np.full(size + 1, -1), first[:-1].copy(), origins)
    distance = np.full(size, size)
    distance[sources], stack[: len(sources)] = 0, sources
    _measure(first, origins, stack, len(sources), distance)
    _line_up(first, origins, distance, stack, order)
    return order


@kernel
def _list_origins(graph: Graph, latest: np.ndarray, cursor: np.ndarray, origins: np.ndarray) -> None:
    """Put each node at the `cursor` of each other state that it can lead to. With no room, only move the cursors."""
    for node in range(len(cursor)):
        latest[node] = latest[len(cursor)] = node
        first, last = graph.first_row[node], graph.first_row[node + 1]
        for outcome in range(uint64(graph.first_outcome[first]), uint64(graph.first_outcome[last])):
            successor = graph.successor[outcome]
            if latest[successor] != node:
                if len(origins):
                    origins[cursor[successor]] = node
                latest[successor], cursor[successor] = node, cursor[successor] + 1


@kernel
def _measure(first: np.ndarray, origins: np.ndarray, queue: np.ndarray, waiting: int, distance: np.ndarray) -> None:
    """Breadth first, against the flow."""
    done = 0
    while done < waiting:
        state, done = queue[done], done + 1
        for entry in range(first[state], first[state + 1]):
            if distance[origins[entry]] > distance[state] + 1:
                distance[origins[entry]], queue[waiting], waiting = distance[state] + 1, origins[entry], waiting + 1


@kernel
def _line_up(
    first: np.ndarray, origins: np.ndarray, distance: np.ndarray, stack: np.ndarray, order: np.ndarray
) -> None:
    """Depth first, filling `order` from its end. A state that has its place gets a distance of -1.

    The search turns first to the origin that is furthest off in memory, so that near ones end up side by side.
    Sweeps then take a quarter of the time that they do in order of distance.
    """
    left = len(order)
    for root in range(len(order)):
        stack[0], depth = root, int(distance[root] >= 0)
        while depth:
            state = furthest = int64(stack[depth - 1])
            for entry in range(first[state], first[state + 1]):
                origin = int64(origins[entry])
                if distance[origin] > distance[state] and abs(origin - state) > abs(furthest - state):
                    furthest = origin
            if furthest == state:
                left, depth = left - 1, depth - 1
                order[left], distance[state] = state, -1
            else:
                stack[depth], depth = furthest, depth + 1
