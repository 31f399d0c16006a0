"""Solving the recursion over risk levels: backward induction, or modified policy iteration."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning import nested, relaxation
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.levels import frozen, sweeps
from riskmdp.planning.levels.merge import Grid, Work
from riskmdp.runtime import memory, progress, threads

# What one call of a kernel may visit, since Ctrl-C has to wait for it.
_ATOMS_PER_CALL, _LINKS_PER_CALL = 10**7, 10**8
_SMALL, _BLOCKS = 200_000, 4
_NOW = np.zeros(1, np.int64)


class Iteration:
    """`fixed` is the place on the grid of a fixed CVaR agent's tail, or -1 for pCVaR."""

    def __init__(self, process: Process, grid: Grid, fixed: int) -> None:
        self.process, self.grid, self.fixed, self.width = process, grid, fixed, len(grid.levels)
        self.by_step = np.zeros(((process.horizon or 0) + 1, process.size + 1, self.width))
        self.choice = np.zeros((process.size, self.width), np.int64)
        self.states = np.arange(process.size)
        self.atoms = process.outcomes_per_step * self.width

    def _parts(self) -> list[list[np.ndarray]]:
        """The states in blocks, as many to a part as are worked on at once. They do not depend on the threads."""
        if self.atoms < _SMALL:
            return [[self.states]]
        parts = np.array_split(self.states, math.ceil(self.atoms / _ATOMS_PER_CALL))
        return [np.array_split(part, _BLOCKS) for part in parts]

    def _by_blocks(self, task: Callable[[np.ndarray], object]) -> None:
        for blocks in self._parts():
            threads.each(task, blocks, self.atoms)

    @cached_property
    def _copies(self) -> np.ndarray:
        """Values for each block of a part to work in."""
        return np.empty((len(self._parts()[0]), *self.by_step.shape))

    def _sweep(self, steps: np.ndarray, states: np.ndarray, by_step: np.ndarray) -> float:
        room = Work.of(self.process.longest_row, self.width), np.empty((2, self.width))
        return sweeps.sweep(self.process.graph, steps, states, self.grid, self.fixed, by_step, self.choice, *room)

    def backward(self) -> np.ndarray:
        horizon, batch = len(self.by_step) - 1, _ATOMS_PER_CALL // self.atoms if self.atoms < _SMALL else 1
        for end in range(horizon, 0, -batch):
            steps = np.arange(end - 1, max(end - batch, 0) - 1, -1)
            self._by_blocks(partial(self._sweep, steps, by_step=self.by_step))
            progress.report("Risk levels", 1 - end / horizon)
        return self.by_step

    def run(self, relative: float) -> float:
        """Iterate without a horizon, and return the error: infinite if the values never settle.

        Only a full sweep gives the error, so the cheap steps between sweeps cannot make it wrong. The agent and
        nature can chase each other in a cycle. So when the change grows nature gets to finish its reply, and
        when it is slow to halve the cheap steps become fewer.
        """
        process, values = self.process, self.by_step[0]
        self.states = np.flatnonzero(np.diff(process.graph.first_row))
        chain, mean = self._empty_chain(), self._nested(Mean(), 1e-3)
        values[:] = mean[:, None]
        self.states = self.states[np.argsort(-mean[self.states], kind="stable")]
        allowed = relative * max(process.typical_reward, abs(mean[process.start] @ process.start_probability))
        if self.fixed < 0:  # level 0 then stands apart from the others, and is the most prone to cycle
            values[:, 0] = self._nested(CVaR(0), relative / 10)
        cheap_steps, stalled, first_error = 4 * math.ceil(process.duration) + 32, 0, 0.0
        least = before = math.inf
        while stalled < 60 + 4 * process.duration:
            moved = self._sweep_in_place()
            if (error := moved * process.discount * process.duration) <= allowed:
                return error
            first_error = max(first_error, error)
            progress.report_gap("Risk levels", first_error, error, allowed)
            if moved < least / 2:
                least, stalled = moved, 0
            else:
                stalled += 1
                if stalled % 8 == 0:
                    cheap_steps //= 4
            if cheap_steps:
                enough = max(moved / 30, allowed / process.duration / 4)
                for _ in range(4 if moved > before else 1):
                    if self._follow(chain, cheap_steps, enough) < moved / 30:
                        break
            before = moved
        return math.inf

    def _nested(self, measure: Measure, relative: float) -> np.ndarray:
        return nested.solve(self.process, measure, Tolerance(None, relative, self.process.typical_reward)).low_by_state

    def _sweep_in_place(self) -> float:
        """Gauss-Seidel within each block."""
        moved, self._copies[:] = 0.0, self.by_step
        for blocks in self._parts():
            pairs = list(zip(blocks, self._copies, strict=True))
            moved = max(moved, *threads.each(lambda pair: self._sweep(_NOW, *pair), pairs, self.atoms))
            for states, own in pairs:
                self._copies[:, 0, states] = self.by_step[0, states] = own[0, states]
        return moved

    def _empty_chain(self) -> relaxation.Chain:
        graph, room = self.process.graph, np.zeros(self.process.size, np.int64)
        room[self.states] = 1 + np.maximum.reduceat(np.diff(graph.first_outcome), graph.first_row[self.states])
        memory.require((12 * room.sum() + 64 * len(room)) * self.width, "Solving for risk levels", "Use fewer levels.")
        begin = ragged.offsets(np.repeat(room, self.width)).astype(np.uint64)
        links = np.empty(begin[-1], np.uint32), np.empty(begin[-1])
        return relaxation.Chain(begin, begin[:-1].copy(), *links, np.zeros(len(begin) - 1))

    def _follow(self, chain: relaxation.Chain, most: int, enough: float) -> float:
        """Cheap steps with the choices and distortions frozen. Returns how far the first one moved."""
        values = self.by_step[0]

        def task(states: np.ndarray) -> None:
            room = Work.of(self.process.longest_row, self.width, with_cuts=True), np.empty(self.width)
            frozen.freeze(self.process.graph, states, self.grid, values, self.choice, *room, chain)

        self._by_blocks(task)
        columns = np.arange(self.width - 1, 0 if self.fixed < 0 else -1, -1)
        order = (self.states[:, None] * self.width + columns).ravel().astype(np.uint32)
        stride, change = np.empty(len(chain.end)), np.zeros(len(chain.end))
        relaxation.strides(chain, order, np.zeros(values.size, np.int64), 0.0, stride)
        most = max(min(most, _LINKS_PER_CALL // len(chain.weight)), 1)
        first = relaxation.relax(chain, order, stride, values.ravel(), most, enough, change)[0]
        frozen.make_convex(self.states, self.grid, values, np.empty(self.width))
        return first
