"""A model as the planners see it: no labels, and always rewards to maximise."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmdp.model import ragged


class Graph(NamedTuple):
    """Nodes own rows, one per action, and rows own outcomes.

    A successor equal to the number of states is the end of the episode, so an array of values has one
    more entry than there are states, and that entry is 0.
    """

    first_row: np.ndarray
    first_outcome: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    mean_reward: np.ndarray

    @classmethod
    def of(
        cls,
        first_row: np.ndarray,
        first_outcome: np.ndarray,
        successor: np.ndarray,
        probability: np.ndarray,
        reward: np.ndarray,
    ) -> "Graph":
        # Fixed, writable types, so that each kernel is compiled once.
        arrays = zip(
            (first_row, first_outcome, successor, probability, reward),
            (np.int64, np.int64, np.uint32, np.float64, np.float64),
            strict=True,
        )
        mean_reward = ragged.dot(first_outcome, probability, reward)
        return cls._make([*(np.require(array, kind, ("C", "W")) for array, kind in arrays), mean_reward])


@dataclass(frozen=True, eq=False)
class Process:
    """A graph with its discount, horizon and start.

    The graph has one layer of `size` nodes, or one layer per step: node = layer * size + state.
    A node with no rows is worth 0.
    """

    graph: Graph
    size: int
    discount: float
    horizon: int | None
    start: np.ndarray
    start_probability: np.ndarray
    inherited_reward: float | None = field(default=None, kw_only=True)
    """The typical reward of the process that this one was made from."""

    @property
    def layers(self) -> int:
        return (len(self.graph.first_row) - 1) // self.size

    @property
    def outcomes_per_step(self) -> int:
        return len(self.graph.reward) // self.layers

    @property
    def undiscounted(self) -> bool:
        """Whether rewards add up in full for as long as the episode lasts."""
        return self.discount == 1 and self.horizon is None

    @property
    def duration(self) -> float:
        """An upper bound on the sum of the discounts over an episode."""
        forever = 1 / (1 - self.discount) if self.discount < 1 else np.inf
        return min(forever, self.horizon or np.inf)

    def at(self, step: int) -> Graph:
        """The layer in force at a step, with nodes numbered as states. The last goes on for ever."""
        if self.layers == 1:
            return self.graph
        begin = min(step, self.layers - 1) * self.size
        return self.graph._replace(first_row=self.graph.first_row[begin : begin + self.size + 1])

    @cached_property
    def longest_row(self) -> int:
        return int(np.diff(self.graph.first_outcome).max(initial=1))

    @cached_property
    def reward_size(self) -> np.ndarray:
        """Each row's expected absolute reward, which its rounding errors scale with."""
        graph = self.graph
        return ragged.dot(graph.first_outcome, graph.probability, graph.reward, absolute=True)

    @cached_property
    def typical_reward(self) -> float:
        """The median size of the rewards that are not 0; a few huge penalties do not move it. 1 if none."""
        if self.inherited_reward:
            return self.inherited_reward
        paid = self.graph.reward[self.graph.reward != 0]
        sizes = np.abs(paid[:: 1 + len(paid) // 10_007])
        return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0

    @cached_property
    def return_range(self) -> tuple[float, float]:
        """Bounds on the return from any state at any step."""
        reward = self.graph.reward
        recurring = reward[self.graph.successor < self.size]
        low, high = recurring.min(initial=0) * self.duration, recurring.max(initial=0) * self.duration
        return float(low + reward.min(initial=0)), float(high + reward.max(initial=0))

    def steps_until(self, negligible: float, spread: float | None = None) -> int:
        """Without a horizon, the step after which the rest of any return, or a `spread` in it, is `negligible`."""
        spread = float(np.ptp(self.return_range)) if spread is None else spread
        if self.discount == 0 or spread <= negligible:
            return 1
        return math.ceil(math.log(negligible / spread) / math.log(self.discount))

    def paying(self, reward: np.ndarray) -> "Process":
        """The same process with another reward for each outcome."""
        graph = self.graph
        return replace(
            self, graph=Graph.of(graph.first_row, graph.first_outcome, graph.successor, graph.probability, reward)
        )

    def keeping(self, rows: np.ndarray) -> "Process":
        """The process with only these rows, given in rising order."""
        graph = self.graph
        _, outcomes = ragged.members(graph.first_outcome, rows)
        kept = Graph.of(
            np.searchsorted(rows, graph.first_row),
            ragged.offsets(np.diff(graph.first_outcome)[rows]),
            graph.successor[outcomes],
            graph.probability[outcomes],
            graph.reward[outcomes],
        )
        return replace(self, graph=kept)

    def pooled(self) -> "Process":
        """The same process, with a row's identical outcomes made one."""
        graph = self.graph
        probability, row, successor, reward = ragged.pooled(
            graph.probability, ragged.owners(graph.first_outcome), graph.successor, graph.reward
        )
        first_outcome = np.searchsorted(row, np.arange(len(graph.first_outcome)))
        return replace(self, graph=Graph.of(graph.first_row, first_outcome, successor, probability, reward))
