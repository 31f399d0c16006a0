"""Solving the recursion over risk levels: backward induction, or modified policy iteration."""

import math

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning import sweeps as chains
from riskmdp.planning.levels import frozen, sweeps
from riskmdp.planning.levels.merge import Grid, Work
from riskmdp.runtime import memory, progress

# What one call of a kernel may visit, since Ctrl-C has to wait for it.
_ATOMS_PER_CALL, _LINKS_PER_CALL = 10**7, 10**8
_NOW = np.zeros(1, np.int64)


class Iteration:
    """`fixed` is the place on the grid of a fixed CVaR agent's tail, or -1 for pCVaR."""

    def __init__(self, process: Process, grid: Grid, fixed: int) -> None:
        self.process, self.grid, self.fixed, self.width = process, grid, fixed, len(grid.levels)
        self.by_step = np.zeros(((process.horizon or 0) + 1, process.size + 1, self.width))
        self.choice = np.zeros((process.size, self.width), np.int64)
        self.states = np.arange(process.size)
        self.work, self.curves = Work.of(process.longest_row, self.width), np.empty((2, self.width))
        self.calls = process.outcomes_per_step * self.width / _ATOMS_PER_CALL

    def _parts(self) -> list[np.ndarray]:
        return np.array_split(self.states, math.ceil(self.calls)) if self.calls > 1 else [self.states]

    def _sweep(self, steps: np.ndarray) -> float:
        rest = self.grid, self.fixed, self.by_step, self.choice, self.work, self.curves
        return max(sweeps.sweep(self.process.graph, steps, states, *rest) for states in self._parts())

    def backward(self) -> np.ndarray:
        horizon, batch = len(self.by_step) - 1, max(int(1 / self.calls), 1)
        for end in range(horizon, 0, -batch):
            self._sweep(np.arange(end - 1, max(end - batch, 0) - 1, -1))
            progress.report("Risk levels", 1 - end / horizon)
        return self.by_step

    def run(self, relative: float) -> float:
        """Iterate without a horizon, and return the error: infinite if the values never settle.

        Only a full sweep gives the error, so the cheap steps between sweeps cannot make it wrong. They can
        cycle, and so become fewer whenever the change fails to halve.
        """
        process, values = self.process, self.by_step[0]
        self.states = np.flatnonzero(np.diff(process.graph.first_row))
        chain = self._empty_chain()
        values[self.states] = self._pessimistic_guess()
        cheap, stalled, least, first = 4 * math.ceil(process.duration) + 32, 0, math.inf, 0.0
        while stalled < 40 + 4 * process.duration:
            moved = self._sweep(_NOW)
            error = moved * process.discount * process.duration
            allowed = relative * max(process.typical_reward, abs(values[process.start, -1] @ process.start_probability))
            if error <= allowed:
                return error
            progress.report_gap("Risk levels", first := max(first, error), error, allowed)
            least, stalled = (moved, 0) if moved < least / 2 else (least, stalled + 1)
            if stalled and stalled % 4 == 0:
                cheap //= 4
            self.states = self.states[np.argsort(-values[self.states, -1], kind="stable")]
            if cheap:
                self._follow(chain, cheap, max(moved / 30, allowed / process.duration / 4))
        return math.inf

    def _pessimistic_guess(self) -> float:
        """From below, a sweep passes good news on at once."""
        graph = self.process.graph
        going_on = np.add.reduceat(graph.probability * (graph.successor < self.process.size), graph.first_outcome[:-1])
        for_ever = graph.mean_reward / (1 - self.process.discount * np.minimum(going_on, 1))
        return np.maximum.reduceat(for_ever, graph.first_row[self.states]).min()

    def _empty_chain(self) -> chains.Chain:
        graph, room = self.process.graph, np.zeros(self.process.size, np.int64)
        room[self.states] = 1 + np.maximum.reduceat(np.diff(graph.first_outcome), graph.first_row[self.states])
        memory.require((12 * room.sum() + 64 * len(room)) * self.width, "Solving for risk levels", "Use fewer levels.")
        begin = ragged.offsets(np.repeat(room, self.width)).astype(np.uint64)
        links = np.empty(begin[-1], np.uint32), np.empty(begin[-1])
        return chains.Chain(begin, begin[:-1].copy(), *links, np.zeros(len(begin) - 1))

    def _follow(self, chain: chains.Chain, most: int, enough: float) -> None:
        values, work = self.by_step[0], Work.of(self.process.longest_row, self.width, with_cuts=True)
        for states in self._parts():
            frozen.freeze(self.process.graph, states, self.grid, values, self.choice, work, self.curves[0], chain)
        order = (self.states[:, None] * self.width + np.arange(self.width)[::-1]).ravel().astype(np.uint32)
        stride, change = np.empty(len(chain.end)), np.zeros(len(chain.end))
        chains.strides(chain, np.zeros(values.size, np.int64), 0.0, stride)
        most = max(min(most, _LINKS_PER_CALL // len(chain.weight)), 1)
        chains.relax(chain, order, stride, values.ravel(), most, enough, change)
        frozen.make_convex(self.states, self.grid, values, self.curves[0])
