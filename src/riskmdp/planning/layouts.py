"""What policy iteration needs to know of a discounted process, whatever the measure."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning import ordering
from riskmdp.planning.backups import Backups


class Opening(NamedTuple):
    floor: float
    """A guess below the values. From below, a sweep passes good news on at once; stale hopes would drown it."""
    order: np.ndarray
    rank: np.ndarray
    """Each state's place in the order; -1 if it has no rows."""


class Layout:
    def __init__(self, process: Process) -> None:
        self.process, graph = process, process.graph
        self.rows = np.diff(graph.first_row)
        self.acts = np.append(self.rows > 0, False)
        self.nodes = np.flatnonzero(self.acts).astype(np.uint32)
        self.can_end = len(self.nodes) < process.size or graph.successor.max() == process.size
        room = np.zeros(process.size, np.int64)
        room[self.nodes] = np.maximum.reduceat(np.diff(graph.first_outcome), graph.first_row[self.nodes])
        self.begin = ragged.offsets(room).astype(np.uint64)

    @cached_property
    def opening(self) -> Opening:
        """From what each state would be worth if its best row could be taken for ever."""
        process, graph = self.process, self.process.graph
        going_on = Backups(process, Mean()).scores(self.acts.astype(float)) - graph.mean_reward
        for_ever = graph.mean_reward / np.clip(1 - going_on, 1 - process.discount, 1)
        hopes = np.zeros(process.size)
        hopes[self.nodes] = np.maximum.reduceat(for_ever, graph.first_row[self.nodes])
        order = ordering.outward(graph, np.flatnonzero(hopes >= (hopes.max() + np.median(hopes)) / 2))
        order, rank = order[self.acts[order]], np.full(process.size + 1, -1)
        rank[order] = np.arange(len(order))
        return Opening(hopes[self.nodes].min(), order, rank)

    @cached_property
    def marks(self) -> np.ndarray:
        """A number for each row, the same for those that lead to the same places for the same mean reward."""
        process = self.process
        return Backups(process, Mean()).scores(process.typical_reward * np.sin(np.arange(process.size + 1)))


_known: WeakKeyDictionary[Process, Layout] = WeakKeyDictionary()


def of(process: Process) -> Layout:
    """Kept for as long as the process is, as people try many measures on one model."""
    if (layout := _known.get(process)) is None:
        layout = _known[process] = Layout(proxy(process))
    return layout
