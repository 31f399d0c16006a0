"""A shortfall curve for every state, kept on one side of the truth, and the sweeps that back them up."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.planning import knots
from riskmdp.planning.stores import CURRENT, EARLIER, PIECES, Store, Task
from riskmdp.runtime import memory, threads

# Knots handled in one call of the kernel, which Ctrl-C has to wait for.
_EFFORT = 10_000_000
# What the call itself costs, in knots.
_CALL = 5000
_OUTCOMES_PER_PART = 12_000
_MOST_PARTS = 16


class Curve(NamedTuple):
    """The expected shortfall below a budget: 0 up to the first knot, and of slope 1 after the last."""

    knot: np.ndarray
    height: np.ndarray

    @classmethod
    def of(cls, knot: np.ndarray, kink: np.ndarray) -> "Curve":
        """From knots in rising order. For a distribution, they are its outcomes and the kinks their chances."""
        return cls(knot, np.append(0, np.cumsum(np.cumsum(kink)[:-1] * np.diff(knot))))

    def cvar_by_knot(self, tail: float) -> np.ndarray:
        """Rockafellar and Uryasev's formula at each knot. The greatest is the CVaR."""
        return self.knot - self.height / tail

    def cvar(self, tails: np.ndarray) -> np.ndarray:
        return (self.knot - self.height / tails[:, None]).max(axis=1)

    def __call__(self, budget: np.ndarray | float) -> np.ndarray:
        return np.interp(budget, self.knot, self.height) + np.maximum(budget - self.knot[-1], 0)


class Curves:
    """Every state starts with the curve of an episode that is over, `max(budget, 0)`."""

    def __init__(self, process: Process, task: Task) -> None:
        self.process, self.task = process, task
        begin = np.zeros((3, process.size + 1), np.int64)
        end = begin.copy()
        end[[CURRENT, EARLIER]] = 1
        aside = np.zeros(len(process.graph.mean_reward), bool)
        self.store = Store(np.zeros(1), np.ones(1), begin, end, np.ones(process.size + 1, bool), aside)
        self.free, self.workspace, self.room_per_node = 1, 256, 16
        self.spent = 0

    def begin_with(self, nodes: np.ndarray, knot: np.ndarray, kink: np.ndarray) -> None:
        """Give each of the nodes a row of `knot` and `kink`."""
        self.store = self.store._replace(knot=np.append(0.0, knot), kink=np.append(1.0, kink))
        self.store.begin[CURRENT, nodes] = 1 + knot.shape[1] * np.arange(len(nodes))
        self.store.end[CURRENT, nodes] = self.store.begin[CURRENT, nodes] + knot.shape[1]
        self.free = 1 + knot.size

    def copy(self, task: Task) -> "Curves":
        twin = copy.copy(self)
        twin.task, twin.store, twin.spent = task, Store._make(array.copy() for array in self.store), 0
        return twin

    def at_start(self) -> Curve:
        store, process = self.store, self.process
        which, items = ragged.spans(store.begin[CURRENT, process.start], store.end[CURRENT, process.start])
        kink, knot = ragged.pooled(store.kink[items] * process.start_probability[which], store.knot[items])
        return Curve.of(knot, kink)

    def pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many pieces each state has, and each piece's lower edge and row; -1 for a state with no rows."""
        begin, end = self.store.begin[PIECES, :-1], self.store.end[PIECES, :-1]
        counts = np.maximum(end - begin, 1)
        state, items = ragged.spans(begin, begin + counts)
        idle = (begin == end)[state]
        items[idle] = 0
        edge, row = self.store.knot[items], self.store.kink[items].astype(np.int64)
        return counts, np.where(idle, -np.inf, edge), np.where(idle, -1, row)

    def step_back(self) -> None:
        """Make the earlier curves the current ones."""
        for index, fresh in ((self.store.begin, 0), (self.store.end, 1)):
            index[CURRENT], index[EARLIER], index[PIECES] = index[EARLIER], fresh, 0

    def reserve(self, sizes: Sequence[int]) -> np.ndarray:
        """The edges of unused stretches of the store; dead curves are dropped when it is full."""
        store = self.store
        if self.free + sum(sizes) > len(store.knot):
            lengths = (store.end - store.begin).ravel()
            size = 2 * (int(lengths.sum()) + 1 + sum(sizes))
            memory.require(48 * size, "Closing the gap", "Allow a larger tolerance.")
            items = np.append(0, ragged.spans(store.begin.ravel(), store.end.ravel())[1])
            knot, kink = np.empty(size), np.empty(size)
            knot[: len(items)], kink[: len(items)] = store.knot[items], store.kink[items]
            first = 1 + ragged.offsets(lengths)
            store.begin[:], store.end[:] = first[:-1].reshape(3, -1), first[1:].reshape(3, -1)
            self.store, self.free = store._replace(knot=knot, kink=kink), len(items)
        edges = self.free + ragged.offsets(np.array(sizes))
        self.free = int(edges[-1])
        return edges


@dataclass
class _Part:
    """Nodes that one thread backs up in turn. It sees other parts' curves as they were when it began."""

    curves: Curves
    task: Task
    nodes: np.ndarray
    begin: int = 0
    limit: int = 0

    def room(self) -> int:
        store = self.curves.store
        now = (store.end[CURRENT, self.nodes] - store.begin[CURRENT, self.nodes]).sum()
        return int(now) + self.curves.room_per_node * len(self.nodes) + 2 * self.curves.workspace


def sweep(
    sides: Sequence[tuple[Curves, Task]],
    graph: Graph,
    order: np.ndarray,
    width: np.ndarray,
    preference: np.ndarray,
    effort: float = np.inf,
) -> int:
    """Back up the nodes of `order` on each side, and say how many curves changed.

    The parts depend on the model alone, so the result does not depend on the number of threads. Curves that
    are not thinned can multiply within one sweep, so it raises `TooLarge` once a side's work passes `effort`.
    """
    process = sides[0][0].process
    chunks = np.array_split(order, min(1 + process.outcomes_per_step // _OUTCOMES_PER_PART, _MOST_PARTS))
    parts = [_Part(curves, task, chunk) for chunk in chunks for curves, task in sides]
    changed = {curves: np.zeros(process.size + 1, bool) for curves, _ in sides}

    def run(part: _Part) -> tuple[Store, tuple[int, int, int, int]]:
        shared = part.curves.store
        own = shared._replace(begin=shared.begin.copy(), end=shared.end.copy(), changed=shared.changed.copy())
        work, runs = np.empty((7, 4, part.curves.workspace)), np.empty(process.longest_row + 3, np.int64)
        return own, knots.back_up(
            graph,
            part.nodes,
            part.task,
            width,
            preference,
            own,
            part.begin,
            part.limit,
            work,
            runs,
            int(min(effort, _EFFORT)),
        )

    while parts := [part for part in parts if len(part.nodes)]:
        for curves, _ in sides:
            if max(curves.spent, curves.workspace) > effort:
                raise TooLarge("These curves have too many knots.")
            own_parts = [part for part in parts if part.curves is curves]
            edges = curves.reserve([part.room() for part in own_parts])
            for part, begin, limit in zip(own_parts, edges, edges[1:], strict=False):
                part.begin, part.limit = int(begin), int(limit)
        knots_each = max(part.limit - part.begin for part in parts) / max(len(part.nodes) for part in parts)
        results = threads.each(run, parts, process.outcomes_per_step * min(knots_each, 100) * 4)
        for part, (own, (finished, _, spent, status)) in zip(parts, results, strict=True):
            curves, done, part.nodes = part.curves, part.nodes[:finished], part.nodes[finished:]
            fresh = done[own.begin[CURRENT, done] != curves.store.begin[CURRENT, done]]
            changed[curves][fresh] = curves.store.changed[fresh] = True
            curves.store.begin[:, done], curves.store.end[:, done] = own.begin[:, done], own.end[:, done]
            curves.spent += spent + _CALL
            if status == knots.NEEDS_STORE:
                curves.room_per_node += curves.room_per_node // 2
            if status == knots.NEEDS_WORKSPACE:
                curves.workspace *= 2
                memory.require(224 * curves.workspace * len(parts), "Closing the gap", "Allow a larger tolerance.")
    for curves, _ in sides:
        curves.store.changed[:] = changed[curves]
    return sum(map(np.count_nonzero, changed.values()))
