"""Modified policy iteration for discounted nested objectives, with bounds from the residual."""

import math

import numpy as np

from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.planning import sweeps
from riskmdp.planning.accuracy import ROUNDING, Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.runtime import progress, threads

# Below this many outcomes, further digits cost next to nothing.
_SMALL = 5_000
# Outcomes visited in one call of a kernel, which Ctrl-C has to wait for.
_WORK_PER_CALL = 200_000_000


class Iteration:
    """Each round backs up every node, and then takes cheap steps along the chain that this chose.

    Where the model mixes fast, it is best to move all nodes together, since the error that this leaves is
    nearly constant and the bounds discount that. Otherwise news has far to travel, and nodes move in turn.
    Only a backup of all nodes together gives bounds, so no short cut can make them wrong.
    """

    def __init__(self, backups: Backups, tolerance: Tolerance) -> None:
        self.backups, self.process = backups, backups.process
        graph, size = self.process.graph, self.process.size
        self.small = self.process.outcomes_per_step < _SMALL
        self.tolerance = tolerance
        self.acts = np.diff(graph.first_row) > 0
        self.nodes = np.flatnonzero(self.acts).astype(np.uint32)
        self.choice = np.where(self.acts, graph.first_row[:-1], -1)
        self.can_end = len(self.nodes) < size or graph.successor.max() == size
        room = np.zeros(size, np.int64)
        room[self.nodes] = np.maximum.reduceat(np.diff(graph.first_outcome), graph.first_row[self.nodes])
        begin = ragged.offsets(room).astype(np.uint64)
        self.chain = sweeps.Chain(
            begin, np.zeros(size, np.uint64), np.empty(begin[-1], np.uint32), np.empty(begin[-1]), np.empty(size)
        )
        self.patience = _Patience(self.process.duration)
        self.first_gap = 0.0

    def run(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Lower and upper values by state, and the rows that earn the lower ones."""
        mixing = not self.can_end and not self.small
        values = np.zeros(self.process.size + 1) if mixing else self._in_turn(self._pessimistic_guess())
        while True:
            values, least, greatest = self._back_up(values, self.choice)
            if self.can_end:  # the end of the episode is a state whose value never changes
                least, greatest = min(least, 0.0), max(greatest, 0.0)
            ahead = self.process.discount * self.process.duration
            aim = self._aim(values + ahead * (least + greatest) / 2, ahead * (greatest - least))
            if greatest - least <= aim or self.patience.exhausted(greatest - least):
                return self._certified(values, ahead * least, ahead * greatest)
            if mixing:
                values, mixing = self._together(values, greatest - least, aim)
            else:
                values = self._in_turn(values)

    def rough_choice(self, guess: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Rows that are about the best, with no bounds, from values and rows that are near already."""
        self.choice = choice.copy()
        self._in_turn(guess.copy(), rethink=(1,))
        return self.choice

    def _aim(self, values: np.ndarray, gap: float) -> float:
        """The spread of the residual at which the gap is closed, or rounding keeps it open."""
        centre = self.backups.at_start(values)
        allowed = self.tolerance.allowed(centre - gap / 2, centre + gap / 2) * (1e-3 if self.small else 1)
        self.first_gap = max(self.first_gap, gap)
        progress.report_gap("Solving", self.first_gap, gap, allowed)
        noise = ROUNDING * max(values.max(), -values.min())
        return max(allowed / self.process.duration - 4 * noise, noise)

    def _sweep(
        self, nodes: np.ndarray, source: np.ndarray, target: np.ndarray, choice: np.ndarray
    ) -> tuple[float, float]:
        backups = self.backups
        return sweeps.sweep(
            self.process.graph,
            nodes,
            backups.rule,
            backups.formula,
            source,
            target,
            choice,
            self.chain,
            backups.scratch(),
        )

    def _back_up(self, source: np.ndarray, choice: np.ndarray) -> tuple[np.ndarray, float, float]:
        target = np.zeros_like(source)
        changes = threads.split(
            lambda part: self._sweep(self.nodes[part], source, target, choice), len(self.nodes), self.backups.work
        )
        return target, np.min(changes), np.max(changes)

    def _together(self, values: np.ndarray, span: float, aim: float) -> tuple[np.ndarray, bool]:
        """Steps along the chain, and whether they shrank the residual's spread fast enough to go on so."""
        enough, source = max(span / 100, aim / 4), np.zeros_like(values)
        while span > enough:
            source, values = values, source
            changes = threads.split(
                lambda part: sweeps.follow(self.chain, self.nodes[part], source, values),  # noqa: B023
                len(self.nodes),
                len(self.chain.weight),
            )
            before, span = span, np.ptp(changes)
            if span > 0.75 * before:
                return values, False
        return values, self.patience.stalled < 8

    def _pessimistic_guess(self) -> np.ndarray:
        """From below, a sweep passes good news on at once; from above, stale hopes would drown it."""
        process, graph = self.process, self.process.graph
        values = np.append(self.acts, False).astype(float)
        going_on = Backups(process, Mean()).scores(values) - graph.mean_reward
        for_ever = graph.mean_reward / np.clip(1 - going_on, 1 - process.discount, 1)
        values *= np.maximum.reduceat(for_ever, graph.first_row[self.nodes]).min()
        self._sweep(self.nodes, values, values, self.choice)
        return values

    def _in_turn(self, values: np.ndarray, rethink: tuple[int, ...] = (2, 16)) -> np.ndarray:
        """Gauss-Seidel rounds, until the bounds are worth taking. The rounds in `rethink` choose a new order."""
        order, rank = self._ranked(self.nodes[::-1])
        stride, change = np.empty(self.process.size), np.zeros(self.process.size)
        for rounds in range(1, 33):
            least, greatest = self._sweep(order, values, values, self.choice)
            moved = max(-least, greatest)
            aim = self._aim(values, moved * self.process.duration)
            if moved <= aim / 2 or self.patience.exhausted(moved):
                break
            if self.patience.sweeps:
                if rounds in rethink:
                    order, rank = self._best_order(values, stride)
                sweeps.strides(self.chain, rank, self.patience.daring, stride)
                most = max(1, min(self.patience.sweeps, _WORK_PER_CALL // len(self.chain.weight)))
                before = values.copy()
                first, last = sweeps.relax(self.chain, order, stride, values, most, max(moved / 10, aim / 8), change)
                if self.patience.daring and not last <= 2 * first:
                    self.patience.overshot()
                    values = before
        return values

    def _ranked(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rank = np.full(self.process.size + 1, -1, np.int64)
        rank[order] = np.arange(len(order))
        return np.ascontiguousarray(order), rank

    def _best_order(self, values: np.ndarray, stride: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order in which nodes read the fewest stale values. Jumping about in memory has to earn its cost."""

        def staleness(ranked: tuple[np.ndarray, np.ndarray]) -> float:
            return sweeps.strides(self.chain, ranked[1], 0.0, stride)

        straight = min(self._ranked(self.nodes), self._ranked(self.nodes[::-1]), key=staleness)
        by_value = self._ranked(straight[0][np.argsort(-values[straight[0]], kind="stable")])
        return by_value if staleness(by_value) < 0.5 * staleness(straight) else straight

    def _certified(self, values: np.ndarray, below: float, above: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        process, at_start = self.process, self.backups.at_start
        reward_size = np.zeros(len(values))
        reward_size[self.nodes] = process.reward_size[self.choice[self.nodes]]
        rounding = ROUNDING * (np.abs(values) + reward_size).max() * process.duration
        acts = np.append(self.acts, False)
        low, high = values + (below - rounding) * acts, values + (above + rounding) * acts
        # One state of huge value widens everyone's bounds. Backups keep that where it belongs.
        for _ in range(min(int(40 * process.duration), _WORK_PER_CALL // (self.backups.work + 20_000))):
            if self.tolerance.met(at_start(low), at_start(high)):
                break
            width = high - low
            low, high = self._back_up(low, self.choice)[0], self._back_up(high, self.choice.copy())[0]
            low -= ROUNDING * (np.abs(low) + reward_size)
            high += ROUNDING * (np.abs(high) + reward_size)
            if (high - low >= 0.999 * width).all():
                break
        return low, high, self.choice


class _Patience:
    """Guards against cycling, which can happen when the agent and nature change their minds together.

    Rounds that do not halve the residual take away the short cuts, down to plain value iteration, which
    must converge. If even that stalls for long, rounding is the cause.
    """

    def __init__(self, duration: float) -> None:
        self.limit = 100 + 20 * duration
        self.best, self.stalled, self.daring = math.inf, 0, 0.875

    @property
    def sweeps(self) -> int:
        return 32 >> max(0, self.stalled // 8 - 2)

    def overshot(self) -> None:
        self.daring = self.daring / 2 if self.daring > 0.2 else 0.0

    def exhausted(self, residual: float) -> bool:
        self.stalled += 1
        if residual < self.best / 2:
            self.best, self.stalled = residual, 0
        if self.stalled > 16:
            self.daring = 0.0
        return self.stalled > self.limit
