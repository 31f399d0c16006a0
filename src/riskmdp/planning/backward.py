"""Carrying profiles backward through the steps, on one side of the truth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.planning import profiles
from riskmdp.planning.envelope import HEIGHT, SLOPE, X
from riskmdp.planning.plans import Pieces
from riskmdp.runtime import memory, threads

ANY_BUDGET = np.zeros(0)
_NO_SPAN = np.array([[np.inf], [-np.inf]])
_MOST_PIECES = 40_000_000


class Stage(NamedTuple):
    """One step, or half of one. `shift` discounts its rewards to the start; `span` and `widths` are by node."""

    graph: Graph
    shift: float
    span: np.ndarray
    widths: np.ndarray
    menu: profiles.Menu


def spans(process: Process, edge: np.ndarray, low: float, high: float, steps: int) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step and one more: the least and greatest discounted budget in each state, and the rows taken."""
    memory.require(60 * steps * process.size, f"Following {steps:,} steps", "Use a shorter horizon.")
    span = np.tile(_NO_SPAN, process.size + 1)
    span[:, process.start] = [[low], [high]]
    for step in range(steps):
        onward, rows = widened(process.at(step), edge, process.discount**step, span, process.size)
        yield span, rows
        span = onward
    yield span, np.zeros(0, np.int64)


def widened(graph: Graph, edge: np.ndarray, shift: float, span: np.ndarray, successors: int) -> tuple[np.ndarray, ...]:
    """The successors' spans, and the rows taken."""
    onward, used = np.tile(_NO_SPAN, successors + 1), np.zeros(graph.first_row[-1] - graph.first_row[0], bool)
    profiles.widen(graph, edge, shift, span, used, onward)
    return onward, np.flatnonzero(used) + graph.first_row[0]


class Profiles:
    """`ended` is the profile once the episode is over, and `last` that of every state when the steps run out."""

    def __init__(self, process: Process, backup: profiles.Backup, formula: int, ended: np.ndarray, last: np.ndarray):
        self.process, self.backup, self.formula, self.ended = process, backup, formula, ended
        memory.require(50 * last.size * process.size, "Closing the gap", "Allow a larger tolerance.")
        first = np.append(np.arange(process.size + 1) * last.shape[1], process.size * last.shape[1] + ended.shape[1])
        self.now = profiles.Table(first, np.hstack([np.tile(last, process.size), ended]))
        self.chosen = self.now
        longest = max(process.longest_row, len(process.start))
        cursors, work = np.empty((2, longest + 3), np.int64), np.empty((5, 4, 1024))
        self.space = profiles.Space(cursors, np.empty((3, longest)), work, np.zeros(process.size))
        self.room, self.spent = 4096, 0

    def step_back(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            self.now, self.chosen = self._backed_up(stage)
            first = self.now.first
            first[-1] = first[-2] + self.ended.shape[1]
            self.now.pieces[:, first[-2] : first[-1]] = self.ended

    def at_start(self, low: float, high: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The start's profile over these budgets: its pieces' edges, and its heights at their two ends."""
        process = self.process
        count = len(process.start)
        draw = Graph.of(np.arange(2), np.array([0, count]), process.start, process.start_probability, np.zeros(count))
        self.backup = self.backup._replace(carry=1.0)
        menu = profiles.Menu(ANY_BUDGET, np.zeros(1, np.int64))
        first, pieces = self._backed_up(Stage(draw, 1.0, np.array([[low], [high]]), np.zeros(1), menu))[0]
        x, height, slope = pieces[[X, HEIGHT, SLOPE], : first[1]]
        edges = np.append(x, high)
        return edges, height, height + slope * np.diff(edges)

    def choices(self, step: int, otherwise: np.ndarray) -> Pieces:
        """The rows chosen at the last step back, by the agent's own budget. States out of reach take `otherwise`."""
        begin, end = self.chosen.first[:-2], self.chosen.first[1:-1]
        counts = np.maximum(end - begin, 1)
        state, items = ragged.spans(begin, begin + counts)
        edge, row = self.chosen.pieces[:2, items]
        unreached = (begin == end)[state]
        with np.errstate(all="ignore"):
            edge = np.where(items == begin[state], -np.inf, np.nan_to_num(edge / self.process.discount**step))
        return counts, edge, np.where(unreached, otherwise[state], row).astype(np.int64)

    def _backed_up(self, stage: Stage) -> tuple[profiles.Table, profiles.Table]:
        graph, shift, span, widths, menu = stage
        backup, state, states = self.backup._replace(shift=shift), 0, len(graph.first_row) - 1
        tables = [profiles.Table(np.zeros(states + 2, np.int64), np.empty((3, self.room))) for _ in range(2)]
        while True:
            arguments = (graph, menu, span, backup, self.formula, widths, self.now, *tables, self.space, state)
            state, spent, status = profiles.step_back(*arguments, self.ended.shape[1] + 2)
            self.spent += spent
            if state == states:
                return tables[0], tables[1]
            if status == profiles.NEEDS_WORKSPACE:
                self.space = self.space._replace(work=np.empty((5, 4, self._allowed(2 * self.space.work.shape[2]))))
            elif status == profiles.NEEDS_ROOM:
                self.room = self._allowed(2 * self.room)
                tables = [table._replace(pieces=np.hstack([table.pieces, table.pieces])) for table in tables]

    @staticmethod
    def _allowed(pieces: int) -> int:
        if pieces > _MOST_PIECES:
            raise TooLarge("Closing the gap needs too many pieces. Allow a larger tolerance.")
        memory.require(400 * pieces, "Closing the gap", "Allow a larger tolerance.")
        return pieces


def step_back(sides: Sequence[Profiles], stages: Sequence[Stage]) -> None:
    """Through the stages, which are given from the last to the first."""
    first = sides[0].now.first
    outcomes = sum(np.ptp(stage.graph.first_outcome[stage.graph.first_row[[0, -1]]]) for stage in stages)
    threads.each(lambda side: side.step_back(stages), sides, 4 * outcomes * first[-2] / len(first))
