"""Values by state and risk level for a process, and what follows from them at any level."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskmdp.errors import InputError, NotConverged
from riskmdp.model.process import Graph, Process
from riskmdp.planning.levels import sweeps
from riskmdp.planning.levels.iteration import Iteration
from riskmdp.planning.levels.merge import Grid, Work
from riskmdp.runtime import memory

LEVELS = np.append(0.0, np.geomspace(0.01, 1, 20))
"""The grid of Chow et al. (2015): 0, and 20 levels evenly spaced in the logarithm."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Rows and outcomes are numbered as in `process.graph`. Steps count from 0, and matter only with a horizon."""

    process: Process
    grid: Grid
    by_step: np.ndarray
    """Steps (to the horizon inclusive; one without a horizon) x states (and the end) x levels."""
    error: float
    """How far the values may be from the recursion's fixed point."""
    held: np.ndarray | None = None
    """If a fixed CVaR agent's choices went round in a cycle, each state's last row. The values are those rows'."""

    @property
    def consistent(self) -> bool:
        return self.held is None

    @property
    def _work(self) -> Work:
        return Work.of(self.process.longest_row, len(self.grid.levels))

    def table(self, step: int = 0) -> np.ndarray:
        """The Q-values of a step's rows at the grid's levels."""
        first_row, later = self.process.at(step).first_row, self.by_step[min(step + 1, len(self.by_step) - 1)]
        table = np.empty((first_row[-1] - first_row[0], len(self.grid.levels)))
        sweeps.row_curves(self.process.graph, first_row[0], self.grid, later, self._work, table)
        return table

    def best_rows(self, step: int = 0) -> np.ndarray:
        """States x levels: the best row of `table`, or -1. Ties go to the row that is best at the levels above."""
        first_row, rows = self.process.at(step).first_row, np.empty(self.by_step[0, :-1].shape, np.int64)
        sweeps.choose(first_row - first_row[0], self.table(step), 2 * self.error, rows)
        return rows

    def scores(self, step: Any, row: np.ndarray, level: Any) -> np.ndarray:
        """The Q-value of each row, at its step and level. Levels need not be on the grid."""
        return self._distort(step, row, level, np.empty(0))

    def next_levels(self, step: Any, row: np.ndarray, level: Any) -> np.ndarray:
        """The level after each outcome of each row, end to end."""
        first = self.process.graph.first_outcome
        next_level = np.empty((first[row + 1] - first[row]).sum())
        self._distort(step, row, level, next_level)
        return next_level

    def at_start(self, level: float) -> tuple[float, np.ndarray]:
        """The value of the start, whose own chances count as risk, and the level on beginning in each start state."""
        start, chance = self.process.start, self.process.start_probability
        draw = Graph.of(np.arange(2), np.array([0, len(start)]), start, chance, np.zeros(len(start)))
        value, opening, zero = np.empty(1), np.empty(len(start)), np.zeros(1, np.int64)
        work, grid = Work.of(len(start), len(self.grid.levels)), self.grid._replace(discount=1.0)
        sweeps.distort(draw, grid, self.by_step[:1], zero, zero, np.full(1, float(level)), work, value, opening)
        return float(value[0]), opening

    def follow(
        self,
        step: np.ndarray,
        row: np.ndarray,
        outcome: np.ndarray,
        opening: np.ndarray,
        raising: float = 1.0,
        lowering: float = 1.0,
    ) -> np.ndarray:
        """The level held at each of a run of choices, given the row taken and the outcome that came (-1: unknown).

        `opening` is the level where an episode begins, and NaN elsewhere. The level goes the share `raising`
        of the way to one that is higher, and `lowering` of the way to one that is lower.
        """
        level = np.empty(len(row))
        trials = (_each(column, len(row), np.int64) for column in (step, row, outcome))
        rule = _each(opening, len(row), float), float(raising), float(lowering)
        sweeps.follow(self.process.graph, self.grid, self.by_step, *trials, *rule, self._work, level)
        return level

    def _distort(self, step: Any, row: np.ndarray, level: Any, next_level: np.ndarray) -> np.ndarray:
        scores = np.empty(len(row))
        entries = _each(step, len(row), np.int64), _each(row, len(row), np.int64), _each(level, len(row), float)
        sweeps.distort(self.process.graph, self.grid, self.by_step, *entries, self._work, scores, next_level)
        return scores


def _each(given: Any, size: int, kind: Any) -> np.ndarray:
    return np.full(size, given, kind)


def require_end(process: Process) -> None:
    if process.discount == 1 and process.horizon is None:
        raise InputError(
            "Risk levels, distortions, replay and pessimism need a discount below 1 or a horizon. Give one."
        )


def plan(process: Process, levels: np.ndarray = LEVELS, fixed: float | None = None, relative: float = 1e-6) -> Plan:
    """pCVaR on rising `levels` from 0 to 1; or, given `fixed`, the fixed CVaR agent of that tail, which joins them.

    Without a horizon the error is at most `relative` times the larger of a typical reward and the start's mean.
    """
    require_end(process)
    levels = np.array(levels, float) if fixed is None else np.union1d(levels, [fixed])
    shape = ((process.horizon or 0) + 1, process.size + 1, len(levels))
    memory.require(8 * math.prod(shape), "The table of risk levels", "Use fewer levels or a shorter horizon.")
    column = -1 if fixed is None else int(np.searchsorted(levels, fixed))
    iteration = Iteration(process, Grid.of(levels, process.discount), column)
    if process.horizon is not None:
        return Plan(process, iteration.grid, iteration.backward(), 0.0)
    error = iteration.run(relative)
    if error < math.inf:
        return Plan(process, iteration.grid, iteration.by_step, error)
    if fixed is None:
        raise NotConverged("Rounding keeps the risk levels from settling. Use a lower discount or a horizon.")
    first_row = process.graph.first_row
    held = np.where(np.diff(first_row), first_row[:-1] + iteration.choice[:, 0], -1)
    return replace(plan(process.keeping(held[held >= 0]), levels, None, relative), process=process, held=held)
