"""A policy's transitions over the nodes of a space: their true values, and how risk distorts them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmdp.errors import NotConverged
from riskmdp.model import ragged
from riskmdp.model.process import Graph
from riskmdp.planning import relaxation
from riskmdp.planning.levels import nodes
from riskmdp.planning.levels.space import Space, finished

_NONE = np.empty(0, np.int64)


class Transitions(NamedTuple):
    """An entry for each distinct outcome of each node."""

    node: np.ndarray
    outcome: np.ndarray
    """As the space numbers them."""
    probability: np.ndarray
    distorted: np.ndarray
    next_level: np.ndarray


class Mixture:
    """`weights` is the chance of each row at each level. The policy's coin flips count among the outcomes."""

    def __init__(self, space: Space, weights: np.ndarray, changing: bool = False) -> None:
        self.space, self.weights, self.nodes = space, weights, np.arange(space.size * space.width)
        room = space.zeros()[:-1].astype(np.int64)
        np.add.at(room, space.row_state, np.diff(space.graph.first_outcome)[:, None] * ((weights > 0) | changing))
        first = ragged.offsets(room.ravel())
        outcomes = np.zeros(first[-1], np.uint32), np.zeros(first[-1]), np.zeros(first[-1])
        self.graph = Graph(_NONE, np.repeat(first, 2), *outcomes, np.zeros(2 * len(self.nodes)))
        self.origin, self.distorted = np.zeros(first[-1], np.int64), np.zeros(first[-1])
        self._place = np.zeros(len(space.twin), np.int64)
        self.remix(self.nodes)

    def remix(self, changed: np.ndarray) -> None:
        """Take in new weights at some nodes."""
        nodes.mix(self.space.graph, self.weights, changed, self.space.twin, self._place, self.graph, self.origin)

    def scores(self, chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One backup of each of some nodes."""
        space, scores, done = self.space, np.empty(len(chosen)), 0
        while done < len(chosen):
            rest = space.tools, space.formula, values, scores[done:], self.distorted
            done += finished(nodes.distort(self.graph, chosen[done:], *rest))
        return scores

    @cached_property
    def _queue(self) -> nodes.Queue:
        size = self.space.size
        return nodes.Queue(np.empty(size, np.int64), np.zeros(size, bool), np.zeros(2, np.int64), *self.space.readers)

    def settle(self, values: np.ndarray, states: np.ndarray, error: float) -> None:
        """Bring values to within `error` of the policy's own, given that only these states' backups are out of date."""
        space, queue = self.space, self._queue
        enough, left = error / space.duration, 1000 * space.size * (space.duration + 10)
        while left > 0:
            done = finished(nodes.settle(self.graph, states, space.tools, space.formula, queue, values, enough))
            if not queue.span[1]:
                return
            states, left = _NONE, left - done
        raise NotConverged("Rounding keeps the policy's values from settling. Bring the rewards closer in size.")

    def evaluate(self, error: float) -> np.ndarray:
        values = self.space.zeros()
        self.settle(values, np.arange(self.space.size - 1, -1, -1), error)
        return values

    def transitions(self, values: np.ndarray | None) -> Transitions:
        """With no values, nothing is distorted."""
        if values is None:
            self.distorted[:] = self.graph.probability
        else:
            self.scores(self.nodes, values)
        node, entry = ragged.spans(self.graph.first_outcome[:-2:2], self.graph.first_outcome[1:-1:2])
        probability, distorted = self.graph.probability[entry], self.distorted[entry]
        level = self.space.tools.grid.levels[node % self.space.width]
        next_level = np.minimum(level * distorted / probability, 1.0)
        return Transitions(node, self.origin[entry], probability, distorted, next_level)

    def onward(self, values: np.ndarray | None) -> Any:
        """The discounted, distorted transitions between nodes, as a sparse matrix."""
        from scipy import sparse

        space, moves = self.space, self.transitions(values)
        successor = space.graph.successor[moves.outcome].astype(np.int64)
        target, mass = space.spread(successor, moves.next_level, space.mdp.discount * moves.distorted)
        kept = (target < len(self.nodes)) & (mass > 0)
        origin = np.broadcast_to(moves.node[:, None], kept.shape)
        return sparse.csr_array((mass[kept], (origin[kept], target[kept])), (len(self.nodes),) * 2)

    def opening(self, values: np.ndarray, column: int) -> np.ndarray:
        """The distorted chance of beginning at each node."""
        space, process = self.space, self.space.mdp.process
        distorted = space.start(values, column)[1]
        level = np.minimum(space.tools.grid.levels[column] * distorted / process.start_probability, 1.0)
        node, mass = space.spread(process.start, level, distorted)
        return np.bincount(node.ravel(), mass.ravel(), len(self.nodes))


def visits(onward: Any, opening: np.ndarray, duration: float, error: float) -> tuple[np.ndarray, float]:
    """The discounted visits to each node, `opening @ inverse(1 - onward)`, and a bound on their summed errors."""
    inward, size = onward.T.tocsr(), len(opening)
    first = inward.indptr.astype(np.uint64)
    chain = relaxation.Chain(first, first[1:].copy(), inward.indices.astype(np.uint32), inward.data, opening)
    found, stride, order = opening.copy(), 1 / (1 - inward.diagonal()), np.arange(size, dtype=np.uint32)
    batch = 1 + 10**8 // (inward.nnz + size)
    for _ in range(0, int(100 * duration), batch):
        most, enough = min(batch, int(100 * duration)), max(error / duration / size, 1e-15 * found.max())
        if relaxation.relax(chain, order, stride, found, most, enough, np.zeros(size))[1] <= enough:
            break
    found = np.maximum(found, 0)
    return found, duration * np.abs(opening + inward @ found - found).sum()
