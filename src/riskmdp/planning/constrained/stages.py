"""A process laid out step by step, with a last step that stands for the endless rest if there is no horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskmdp.errors import InputError, TooLarge
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.planning import nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained import kernels, lattices
from riskmdp.planning.constrained.criteria import Criterion

_MOST_STEPS = 100_000


@dataclass(frozen=True, eq=False)
class Layer:
    """A graph whose outcomes are sorted, within each row, into kinds that add the same to every tracked total."""

    links: kernels.Links
    amounts: np.ndarray
    """By track and kind."""
    means: np.ndarray
    """By criterion and row: the mean gain."""

    @classmethod
    def of(cls, graph: Graph, gains: np.ndarray, tracked: Sequence[int]) -> "Layer":
        kind = np.zeros(len(graph.successor), np.int64)
        first = kind[:1]
        for position, signal in enumerate(gains[list(tracked)]):
            key = kind * len(kind) + np.unique(signal, return_inverse=True)[1] if position else signal
            _, first, kind = np.unique(key, return_index=True, return_inverse=True)
        order = np.argsort(ragged.owners(graph.first_outcome) * len(first) + kind, kind="stable")
        links = kernels.Links(graph.first_outcome, graph.successor[order], graph.probability[order], kind[order])
        means = np.add.reduceat(gains * graph.probability, graph.first_outcome[:-1], axis=1)
        return cls(links, np.ascontiguousarray(gains[list(tracked)][:, first]), means)

    @cached_property
    def extremes(self) -> np.ndarray:
        """By track, the least and the greatest amount, or 0 if that is further out."""
        return np.column_stack([self.amounts.min(axis=1, initial=0), self.amounts.max(axis=1, initial=0)])


class Stage(NamedTuple):
    layer: Layer
    first_row: np.ndarray
    worth: float


class Rest(NamedTuple):
    """A stationary policy for the endless rest, what it ensures, and the most that any policy gets."""

    rows: np.ndarray
    ensured: Layer
    hoped: Layer


class Unrolling:
    def __init__(self, process: Process, criteria: Sequence[Criterion]) -> None:
        self.process, self.criteria = process, criteria
        names = [None if each.linear else (each.signal, each.sign) for each in criteria]
        distinct = [name for name in dict.fromkeys(names) if name]
        self.tracked = [names.index(name) for name in distinct]
        """For each total that must be remembered, the first criterion that needs it."""
        self.track_of = [distinct.index(name) if name else None for name in names]
        self.layer = Layer.of(process.graph, np.stack([each.gains for each in criteria]), self.tracked)
        self.length = process.horizon or _longest_episode(process)
        if self.length is None and process.discount == 1:
            raise InputError("Constraints need a horizon, or a discount below 1, if an episode can go on for ever.")

    @cached_property
    def spacings(self) -> list[float | None]:
        """For each track, the lattice that its totals keep to."""
        return [lattices.spacing(amounts) if self.process.discount == 1 else None for amounts in self.layer.amounts]

    def steps(self, negligible: float) -> int:
        """After so many steps, every episode is over or what is left is this share of a typical gain or limit."""
        if self.process.horizon is not None or self.process.discount == 1:
            return self.length or 1
        sizes = [negligible * each.grain for each in self.criteria]
        steps = max(
            self.process.paying(each.gains).steps_until(size) for each, size in zip(self.criteria, sizes, strict=True)
        )
        if self.length is not None and self.length <= 4 * steps:
            return self.length
        if steps > _MOST_STEPS:
            raise TooLarge(f"These constraints need a plan of {steps:,} steps. Lower the discount, or give a horizon.")
        spreads = (self.rest.hoped.means - self.rest.ensured.means).max(axis=1)
        return max(map(self.process.steps_until, sizes, spreads))

    def stages(self, steps: int, hopeful: bool) -> list[Stage]:
        process = self.process
        stages = [Stage(self.layer, process.at(step).first_row, process.discount**step) for step in range(steps)]
        if steps != self.length:
            layer = self.rest.hoped if hopeful else self.rest.ensured
            stages.append(Stage(layer, np.arange(process.size + 1), process.discount**steps))
        return stages

    def safest(self, criterion: int) -> nested.Values:
        return _ensured(self.process, self.criteria[criterion].gains, self.criteria[criterion].linear)

    @cached_property
    def rest(self) -> Rest:
        process, size = self.process, self.process.size
        # It plays safe for the first constraint, so that a limit of "never" can be kept.
        rows = self.safest(1).choice
        _, outcomes = ragged.members(process.graph.first_outcome, rows[rows >= 0])
        following, ensured, hoped = process.keeping(rows[rows >= 0]), [], []
        for each in self.criteria:
            least, most = process.paying(each.gains).return_range
            ensured.append(
                np.clip(_ensured(following, each.gains[outcomes], each.linear).low_by_state[:-1], least, most)
            )
            best = _ensured(process, each.gains, True).high_by_state[:-1] if each.linear else np.full(size, most)
            hoped.append(np.minimum(best, most))
        ranks = np.arange(size + 1)
        ending = Graph.of(ranks, ranks, np.full(size, size), np.ones(size), np.zeros(size))
        return Rest(rows, *(Layer.of(ending, np.stack(gains), self.tracked) for gains in (ensured, hoped)))

    def ranges(self, stages: Sequence[Stage]) -> np.ndarray:
        """By step and track, the least and the greatest total that can be reached."""
        ranges = np.zeros((len(stages) + 1, len(self.tracked), 2))
        for track in range(len(self.tracked)):
            now, later = np.empty((2, self.process.size + 1, 2))
            now[:] = np.inf, -np.inf
            now[self.process.start] = 0
            for step, (layer, first_row, worth) in enumerate(stages):
                ranges[step + 1, track] = kernels.widen(layer.links, first_row, worth, layer.amounts[track], now, later)
                now, later = later, now
        return ranges


def _ensured(process: Process, gains: np.ndarray, on_average: bool) -> nested.Values:
    """The best mean, or else the best worst case."""
    paying = process.paying(gains)
    return nested.solve(paying, Mean() if on_average else CVaR(0), Tolerance(None, 1e-10, paying.typical_reward))


def _longest_episode(process: Process) -> int | None:
    """None if an episode can go on for ever."""
    graph, states = process.graph, process.start
    outcomes_of, seen = graph.first_outcome[graph.first_row], np.zeros(process.size, bool)
    for step in range(process.size):
        seen[states] = True
        following = np.unique(graph.successor[ragged.members(outcomes_of, states)[1]]).astype(np.int64)
        following = following[following < process.size]
        if not len(following):
            return step + 1
        if np.isin(states, following).all() or step >= seen.sum():
            break
        states = following
    return None
