"""Shortfall curves, by the budget method (Bäuerle & Ott 2011).

`W(s, b)` is the least expected shortfall `E[max(b - return, 0)]`. One set of curves is thinned upward and one
downward, so they enclose the truth whatever the corridor, which narrows until they are close enough at the start.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Process
from riskmdp.planning import knots, nested
from riskmdp.planning.accuracy import ROUNDING, Tolerance, corridor_widths
from riskmdp.planning.backups import Backups
from riskmdp.planning.curves import Curve, Curves, sweep
from riskmdp.planning.influence import influence
from riskmdp.planning.plans import Pieces
from riskmdp.runtime import memory, progress

Judge = Callable[[Curve, Curve], tuple[Any, Any]]

_TASK = "Closing the gap"
# Knots of work that an answer with no thinning may take, and that any answer may take.
_EXACT_EFFORT = 1_000_000
_MOST_EFFORT = 40_000_000_000
# Narrowings of the corridor that may pass without progress.
_PATIENCE = 8
# The share of the gap that may go on a better mean.
_THRIFT = 0.2
# Rows are set aside if they are worse by this many gaps.
_MARGIN = 1.0
_NO_PREFERENCE = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Curves at the start, above and below the truth, and the bounds that they give."""

    upper: Curve
    lower: Curve
    lows: np.ndarray
    highs: np.ndarray
    low: float
    high: float
    """Of all the bounds that were asked for, those that are furthest from the tolerance."""
    pieces: list[Pieces]
    """By step, the rows that are greedy on the upper curves, if they were asked for."""

    @property
    def gap(self) -> float:
        return self.high - self.low


class Shortfall:
    """Encloses the least shortfall of a process, finely enough for tails down to `tail`.

    The share `regret` of the mean that each row gives up is added to it. That mean is of the rewards of `preferring`,
    a process with the same rows, if one is given.
    """

    def __init__(
        self,
        process: Process,
        tail: float,
        tolerance: Tolerance,
        regret: float = 0.0,
        preferring: Process | None = None,
    ) -> None:
        self.reshaped = None
        if process.undiscounted:
            from riskmdp.planning.episodic import Reshaped  # its part of SciPy is slow to load

            self.reshaped = Reshaped(process)
            process = self.reshaped.process
        self.process, self.tail, self.tolerance, self.regret = process.pooled(), tail, tolerance, regret
        self.means = Backups(preferring or self.process, Mean())
        self.close = Tolerance(None, 1e-10, process.typical_reward)
        self.neutral = nested.solve(self.process, Mean(), self.close)
        self.preferred = self.neutral
        if preferring:
            self.preferred = nested.solve(preferring, Mean(), Tolerance(None, 1e-10, preferring.typical_reward))
        scale = np.abs(self.neutral.low_by_state).max() + process.typical_reward
        self.rounding = 4 * ROUNDING * scale * process.duration
        self.trifle = self.slack = 0.0

    @cached_property
    def safest(self) -> nested.Values:
        return nested.solve(self.process, CVaR(0), self.close)

    def enclose(self, judge: Judge, with_policy: bool = False) -> Enclosure:
        """The first enclosure that meets the tolerance, or the last that could be had.

        `judge` turns the two curves at the start into bounds, or arrays of them.
        """
        self.judge = judge
        if with_policy:
            size = max(abs(self.neutral.low), self.process.typical_reward)
            self.trifle = min(1e-9 * size, self.tolerance.allowed(0, 0) / 100)
            # An undiscounted episode may last far longer than usual.
            steps = self.process.duration * (100 if self.reshaped else 1)
            self.slack = max(self.trifle / steps * self.tail, 1e-300)
        return self._stationary() if self.process.horizon is None else self._by_step(self.process.horizon)

    def _thrift(self, found: Enclosure, most: float) -> float:
        """The share of regret for the upper curves, which only raises them.

        A little keeps the policy from giving up much of its mean for a gain in safety far inside the gap.
        """
        if self.regret or self.reshaped or not self.slack:
            return self.regret
        allowed = np.array([self.tolerance.allowed(*bounds) for bounds in zip(found.lows, found.highs, strict=True)])
        room = np.maximum(allowed, (found.highs - found.lows) / 5) / np.maximum(self.neutral.high - found.lows, allowed)
        return min(most, _THRIFT * self.tail * room.min())

    def _sides(self, regret: float) -> tuple[Curves, Curves]:
        process = self.process
        low, high = process.return_range
        floor, in_place = low - (high - low) / 8 - 1e-300, process.horizon is None
        task = knots.Task(process.discount, self.tail, floor, 1.0, in_place, True, 0.0, self.regret)
        return Curves(process, task._replace(regret=regret)), Curves(process, task._replace(side=-1.0))

    def _judged(self, upper: Curves, lower: Curves, pieces: list[Pieces]) -> Enclosure:
        above, below = upper.at_start(), lower.at_start()
        lows, highs = np.atleast_1d(*self.judge(above, below))
        rounding = self.rounding + 4 * ROUNDING * np.maximum(-lows, highs) * self.process.duration
        lows, highs = lows - rounding - 2 * self.trifle, highs + rounding
        worst = np.argmax(
            [(high - low) / self.tolerance.allowed(low, high) for low, high in zip(lows, highs, strict=True)]
        )
        return Enclosure(above, below, lows, highs, float(lows[worst]), float(highs[worst]), pieces)

    def _allowed(self, found: Enclosure) -> float:
        return self.tolerance.allowed(found.low, found.high)

    def _met(self, found: Enclosure) -> bool:
        return self.tolerance.met(found.low, found.high)

    def _narrowing(self, found: Enclosure, gaps: list[float], spent: int) -> float | None:
        """The factor by which to narrow the corridor; None if that has stopped helping or costs too much."""
        gap = found.gap
        hopeless = gap > 0.8 * gaps[-1] and gap < 64 * self.rounding
        hopeless |= len(gaps) > _PATIENCE and not gap < 0.9 * gaps[-_PATIENCE]
        if hopeless or spent > _MOST_EFFORT or gap == 0:
            return None
        stuck = len(gaps) > 1 and gap > 0.95 * gaps[-1]  # a few large steps in a curve give way all at once
        return 0.21 if stuck else min(max(0.8 * self._allowed(found) / gap, 0.2), 0.7)

    def _stationary(self) -> Enclosure:
        process = self.process
        acting = np.flatnonzero(np.diff(process.graph.first_row))
        order = acting[np.argsort(-self.neutral.low_by_state[acting], kind="stable")].astype(np.uint32)
        steps = min(int(14 * process.duration), 2000)
        weight = sum(influence(process, self.tail, steps), start=np.full(process.size + 1, process.discount**steps))
        widths = corridor_widths(weight / weight.max())
        preference = self.means.scores(self.preferred.low_by_state)

        refresh = int(2 * process.duration)

        def begin(regret: float) -> tuple[Curves, Curves]:
            sides, outer = self._sides(regret), self._outer_curves(order, regret)
            for curves, (knot, kink) in zip(sides, outer, strict=True):
                curves.begin_with(order, knot, kink)
            return sides

        def settle(sides: Sequence[Curves], width: np.ndarray, effort: float = math.inf) -> Iterator[int]:
            """Sweep until nothing moves, and give the number of curves that each sweep changed."""
            for sweeps in range(int(40 * process.duration) + 40):
                margin = (
                    _MARGIN * found.gap / width.min() if len(sides) > 1 and not self.regret and width.any() else 0.0
                )
                tasks = [
                    (curves, curves.task._replace(everything=not sweeps % refresh, margin=margin)) for curves in sides
                ]
                yield (changed := sweep(tasks, process.graph, order, width, preference, effort))
                if not changed:
                    return

        def from_above(width: np.ndarray) -> Curves:
            """Where the agent can dawdle at almost no risk, lower curves hardly rise. But curves that have come down
            until no backup can lower them are below the truth too."""
            guess = upper.copy(lower.task._replace(descending=True))
            *_, changed = settle([guess], width)
            guess.task, guess.spent = lower.task, guess.spent + lower.spent
            return guess if not changed and self._judged(upper, guess, []).gap < found.gap else lower

        def exact() -> bool:
            with suppress(TooLarge):
                work = (
                    upper.spent + lower.spent + 10_000 * sweeps
                    for sweeps, _ in enumerate(settle([upper, lower], 0 * widths, _EXACT_EFFORT / 8))
                )
                return len(process.graph.reward) <= 2000 and all(spent <= _EXACT_EFFORT / 4 for spent in work)
            return False

        upper, lower = begin(self.regret)
        if not exact():
            upper, lower = begin(self._thrift(self._judged(*begin(self.regret), []), math.inf))
        found = self._judged(upper, lower, [])
        gaps, width = [found.gap], found.gap / process.duration / 8
        with suppress(TooLarge):  # the curves so far still hold the truth
            while not self._met(found):
                busiest = 0
                for changed in settle([upper, lower], width * widths):
                    previous, found, busiest = found, self._judged(upper, lower, []), max(busiest, changed)
                    progress.report_gap(_TASK, gaps[0], found.gap, self._allowed(found))
                    slowing = previous.gap - found.gap < 0.3 * found.gap / process.duration
                    fading = slowing and found.gap < 0.6 * gaps[-1] and changed < 0.7 * busiest
                    if fading or self._met(found) or upper.spent + lower.spent > _MOST_EFFORT:
                        break
                if self.reshaped and found.gap > 0.8 * gaps[-1] and not self._met(found):
                    lower = from_above(width * widths)
                    found = self._judged(upper, lower, [])
                if (factor := self._narrowing(found, gaps, upper.spent + lower.spent)) is None:
                    break
                width, gaps = width * factor, [*gaps, found.gap]
                upper.task = upper.task._replace(regret=self._thrift(found, upper.task.regret))
        if not self.slack:
            return self._judged(upper, lower, [])
        sweep([(upper, upper.task._replace(slack=self.slack))], process.graph, order, widths, preference)
        return self._judged(upper, lower, [self.reshaped.restored(upper.pieces()) if self.reshaped else upper.pieces()])

    def _outer_curves(self, nodes: np.ndarray, regret: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Knots and kinks to begin with, which a backup can only move towards the truth.

        Above: the better of playing for the worst case, and of playing for the mean with the widest spread
        possible. Below: the best mean with no spread at all.
        """
        process = self.process
        floor, ceiling = process.return_range
        lower = self.neutral.high_by_state[nodes, None], np.ones((len(nodes), 1))
        if self.reshaped:
            return [(np.full((len(nodes), 1), floor), lower[1]), lower]
        worst = self.safest.low_by_state[nodes]
        mean = np.maximum(self.neutral.low_by_state[nodes], worst)
        if self.preferred is not self.neutral:  # its regret is in other rewards, so nothing is known of either way
            worst = mean = np.full(len(nodes), floor)
        slope = np.clip((ceiling - mean) / max(ceiling - floor, 1e-300), 0, 1)
        # Playing for the worst case has a regret of its own. It is the better way between these two budgets.
        lift = np.minimum(regret * (mean - worst), slope * (worst - floor))
        begin = np.clip(floor + lift / np.maximum(slope, 1e-300), floor, worst)
        end = np.clip(worst + (slope * (worst - floor) - lift) / np.maximum(1 - slope, 1e-300), worst, ceiling)
        knot = np.stack([np.full(len(nodes), floor), begin, worst, end, np.maximum(ceiling, end)], 1)
        return [(knot, np.stack([slope, -slope, np.ones(len(nodes)), slope - 1, 1 - slope], 1)), lower]

    def _by_step(self, horizon: int) -> Enclosure:
        process = self.process
        memory.require(100 * horizon * process.size, f"Planning {horizon:,} steps", "Shorten the horizon.")
        widths = corridor_widths(np.array(list(influence(process, self.tail, horizon))))
        found = (
            self._backward(0 * widths, _EXACT_EFFORT, self.regret)[0]
            if len(process.graph.reward) < _EXACT_EFFORT
            else None
        )
        if found is not None:
            return found
        value = self.neutral.low
        width = max(self.tolerance.allowed(value, value), 1e-4 * process.typical_reward) / process.duration * 0.7
        gaps, total = [math.inf], 0
        spread = value - self.safest.low if self.slack and not self.regret else math.inf
        regret = self.regret or _THRIFT * self.tail * min(width * process.duration / max(spread, 1e-300), 1)
        while True:
            try:
                latest, spent = self._backward(width * widths, math.inf, regret)
            except TooLarge:
                if found is None:
                    raise
                return found
            assert latest is not None
            found, total = latest, total + spent
            if self._met(found) or (factor := self._narrowing(found, gaps, total)) is None:
                return found
            width, gaps = width * (factor if factor > 0.2 else 0.05), [*gaps, found.gap]
            regret = self._thrift(found, regret if len(gaps) > 2 else math.inf)

    def _backward(self, widths: np.ndarray, effort: float, regret: float) -> tuple[Enclosure | None, int]:
        """One pass from the last step to the first, and its work; None if that would pass `effort`."""
        upper, lower = self._sides(regret)
        sides = [(upper, upper.task._replace(slack=self.slack)), (lower, lower.task)]
        means, pieces = np.zeros((3, self.process.size + 1)), []
        for step in reversed(range(len(widths))):
            graph = self.process.at(step)
            nodes = np.flatnonzero(np.diff(graph.first_row)).astype(np.uint32)
            preference = self.means.scores(means[0], step) if self.slack or self.regret else _NO_PREFERENCE
            sweep(sides, graph, nodes, widths[step], preference)
            if self.slack:
                pieces.append(upper.pieces())
            if len(preference):
                means = self.means.step_back(step, means, np.empty(self.process.size, np.int64))
            upper.step_back()
            lower.step_back()
            progress.report(_TASK, 1 - step / len(widths))
            if upper.spent + lower.spent > effort and step:
                return None, 0
        return self._judged(upper, lower, pieces[::-1]), upper.spent + lower.spent
