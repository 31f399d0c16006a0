"""Modified policy iteration for discounted nested objectives, with bounds from the residual."""

import math
from dataclasses import replace

import numpy as np

from riskmdp.measures.mean import Mean
from riskmdp.planning import layouts, relaxation, sweeps
from riskmdp.planning.accuracy import ROUNDING, Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.runtime import progress, threads

# Below this many outcomes, further digits cost next to nothing.
_SMALL = 5_000
# Outcomes visited in one call of a kernel, which Ctrl-C has to wait for.
_WORK_PER_CALL = 200_000_000
# Above this many nodes in a sweep, reporting progress costs next to nothing.
_MANY_NODES = 100_000
_NONE = np.zeros(0)
_NO_NEWS = sweeps.News(_NONE, np.zeros(0, bool), np.zeros(0, np.uint32), 0.0)


class Iteration:
    """Each round backs up every node, and then takes cheap steps along the chain that this chose.

    Where the model mixes fast, it is best to move all nodes together, since the error that this leaves is
    nearly constant and the bounds discount that. Otherwise news has far to travel, and nodes move in turn.
    Only a backup of all nodes together gives bounds, so no short cut can make them wrong.
    """

    def __init__(self, backups: Backups, tolerance: Tolerance) -> None:
        self.backups, self.process, self.tolerance = backups, backups.process, tolerance
        self.layout = layout = layouts.of(self.process)
        self.acts, self.nodes, size = layout.acts, layout.nodes, self.process.size
        self.small = self.process.outcomes_per_step < _SMALL
        self.choice = np.where(self.acts[:-1], self.process.graph.first_row[:-1], -1)
        room = layout.begin[-1]
        self.chain = relaxation.Chain(
            layout.begin, np.zeros(size, np.uint64), np.empty(room, np.uint32), np.empty(room), np.empty(size)
        )
        self.patience = _Patience(self.process.duration)
        self.first_gap, self.tie = 0.0, 0.8 * tolerance.allowed(0, 0) / self.process.duration

    def run(self, scores: np.ndarray = _NONE) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Lower and upper values by state, and the rows that earn the lower ones.

        `scores` takes the last backup's Q-values. Taking another row costs the lower values what it falls short by, at
        each step. For a row that falls short by more than `tie`, that may be understated.
        """
        mixing = not self.layout.can_end and not self.small
        values = np.zeros(self.process.size + 1) if mixing else self._in_turn(self.acts * self.layout.opening.floor)
        while True:
            values, least, greatest = self._back_up(values, self.choice, scores)
            if self.layout.can_end:  # the end of the episode is a state whose value never changes
                least, greatest = min(least, 0.0), max(greatest, 0.0)
            ahead = self.process.discount * self.process.duration
            aim = self._aim(values + ahead * (least + greatest) / 2, ahead * (greatest - least))
            if greatest - least <= aim or self.patience.exhausted(greatest - least):
                return self._certified(values, ahead * least, ahead * greatest, scores)
            if mixing:
                values, mixing = self._together(values, greatest - least, aim)
            else:
                values = self._in_turn(values)

    def best_mean_among(self, rows: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """After a run: of the rows marked, those with about the best mean. There are no bounds on that."""
        process = self.process
        marked = process.graph._replace(mean_reward=np.where(rows, process.graph.mean_reward, -np.inf))
        self.process = replace(process, graph=marked)
        self.backups, self.patience = Backups(self.process, Mean()), _Patience(process.duration)
        self.tolerance = Tolerance(None, 2e-3 * process.duration, process.typical_reward)  # a sweep moves it by 0.1%
        self.choice, self.chain.end[:] = self.choice.copy(), 0
        self._in_turn(guess.copy())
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
        self,
        nodes: np.ndarray,
        source: np.ndarray,
        target: np.ndarray,
        choice: np.ndarray,
        news: sweeps.News = _NO_NEWS,
        scores: np.ndarray = _NONE,
    ) -> tuple[float, float, int, int]:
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
            news,
            scores,
            backups.scratch(),
        )

    def _back_up(
        self, source: np.ndarray, choice: np.ndarray, scores: np.ndarray = _NONE
    ) -> tuple[np.ndarray, float, float]:
        target, news = np.zeros_like(source), _NO_NEWS._replace(least=self.tie)
        changes = threads.split(
            lambda part: self._sweep(self.nodes[part], source, target, choice, news, scores)[:2],
            len(self.nodes),
            self.backups.work // 2,
        )
        return target, np.min(changes), np.max(changes)

    def _together(self, values: np.ndarray, span: float, aim: float) -> tuple[np.ndarray, bool]:
        """Steps along the chain, and whether they shrank the residual's spread fast enough to go on so."""
        enough, source = max(span / 100, aim / 4), np.zeros_like(values)
        # Where a measure keeps few successors, it takes some steps for the chain to begin to mix.
        expected, rate = 2 * span, min(max(self.process.discount**8, 0.75), 0.95)
        while span > enough:
            source, values = values, source
            changes = threads.split(
                lambda part: relaxation.follow(self.chain, self.nodes[part], source, values),  # noqa: B023
                len(self.nodes),
                len(self.chain.weight),
            )
            span, expected = np.ptp(changes), expected * rate
            if span > expected:
                return values, False
        return values, self.patience.stalled < 8

    def _in_turn(self, values: np.ndarray) -> np.ndarray:
        """Gauss-Seidel rounds over the nodes that have news, until the bounds are worth taking."""
        _, order, rank = self.layout.opening
        stride, change = np.empty(self.process.size), np.zeros(self.process.size)
        news = sweeps.News(np.full(len(values), np.inf), np.empty(len(values), bool), np.empty_like(order), 0.0)
        aim = math.inf
        for rounds in range(32):
            least, greatest, heard, switched = self._sweep(order, values, values, self.choice, news)
            moved = max(-least, greatest, 0.0)
            if moved < 4 * aim or heard > _MANY_NODES:
                aim = self._aim(values, moved * self.process.duration)
                news = news._replace(least=aim / 4)
            if moved <= aim / 2 or self.patience.exhausted(moved):
                break
            if self.patience.sweeps:
                nodes = news.heard[:heard]
                relaxation.strides(self.chain, nodes, rank, self.patience.daring, stride)
                most = max(1, min(self.patience.sweeps, 4 << rounds, _WORK_PER_CALL // len(self.chain.weight)))
                # The chain is worth following further once the choices have all but settled.
                enough, before = max(moved * (0.02 if switched < heard / 500 else 0.2), aim / 8), values.copy()
                first, last = relaxation.relax(self.chain, nodes, stride, values, most, enough, change)
                if self.patience.daring and not last <= 2 * first:
                    self.patience.overshot()
                    values = before
        return values

    def _certified(
        self, values: np.ndarray, below: float, above: float, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        process, at_start = self.process, self.backups.at_start
        reward_size = np.zeros(len(values))
        reward_size[self.nodes] = process.reward_size[self.choice[self.nodes]]
        rounding = ROUNDING * (np.abs(values) + reward_size).max() * process.duration
        low, high = values + (below - rounding) * self.acts, values + (above + rounding) * self.acts
        # One state of huge value widens everyone's bounds. Backups keep that where it belongs.
        for _ in range(min(int(40 * process.duration), _WORK_PER_CALL // (self.backups.work + 20_000))):
            if self.tolerance.met(at_start(low), at_start(high)):
                break
            width = high - low
            low, high = self._back_up(low, self.choice, scores)[0], self._back_up(high, self.choice.copy())[0]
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
        self.limit = min(100 + 20 * duration, 50_000)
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
