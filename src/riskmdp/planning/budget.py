"""Shortfall curves, by the budget method (Bäuerle & Ott 2011).

`W(s, b)` is the least expected shortfall `E[max(b - return, 0)]`. One set of curves is thinned upward and one
downward, so they enclose the truth whatever the corridor, which narrows until they are close enough at the start.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Process
from riskmdp.planning import nested
from riskmdp.planning.accuracy import ROUNDING, Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.curves import Curve, Curves
from riskmdp.planning.plans import Pieces
from riskmdp.planning.stores import Task

Judge = Callable[[Curve, Curve], tuple[Any, Any]]

TASK = "Closing the gap"
# Knots of work that an answer with no thinning may take, and that any answer may take.
EXACT_EFFORT = 1_000_000
MOST_EFFORT = 40_000_000_000
# Narrowings of the corridor that may pass without progress.
_PATIENCE = 8
# The share of the gap that may go on a better mean.
THRIFT = 0.2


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
    """What it takes to enclose the least shortfall of a process, finely enough for tails down to `tail`.

    The share `regret` of the mean that each row gives up is added to it.
    """

    def __init__(self, process: Process, tail: float, tolerance: Tolerance, regret: float = 0.0) -> None:
        self.reshaped = None
        if process.undiscounted:
            from riskmdp.planning.episodic import Reshaped  # its part of SciPy is slow to load

            self.reshaped = Reshaped(process)
            process = self.reshaped.process
        self.process, self.tail, self.tolerance, self.regret = process.pooled(), tail, tolerance, regret
        self.means = Backups(self.process, Mean())
        self.close = Tolerance(None, 1e-10, process.typical_reward)
        self.neutral = nested.solve(self.process, Mean(), self.close)
        scale = np.abs(self.neutral.low_by_state).max() + process.typical_reward
        self.rounding = 4 * ROUNDING * scale * process.duration
        if self.reshaped:  # slopes that cancel near the loss of giving up leave a trace all the way from there
            self.rounding += ROUNDING * process.return_range[1] / tail
        self.trifle = self.slack = 0.0
        self.judge: Judge

    @cached_property
    def safest(self) -> nested.Values:
        return nested.solve(self.process, CVaR(0), self.close)

    def allow_for_a_policy(self) -> None:
        """Set aside a trifle of the gap, within which rows count as tied."""
        size = max(abs(self.neutral.low), self.process.typical_reward)
        self.trifle = min(1e-9 * size, self.tolerance.allowed(0, 0) / 100)
        # An undiscounted episode may last far longer than usual.
        steps = self.process.duration * (100 if self.reshaped else 1)
        self.slack = max(self.trifle / steps * self.tail, 1e-300)

    def thrift(self, found: Enclosure, most: float) -> float:
        """The share of regret for the upper curves, which only raises them.

        A little keeps the policy from giving up much of its mean for a gain in safety far inside the gap.
        """
        if self.regret or self.reshaped or not self.slack:
            return self.regret
        allowed = self.tolerance.allowed(found.lows, found.highs)
        room = np.maximum(allowed, (found.highs - found.lows) / 5) / np.maximum(self.neutral.high - found.lows, allowed)
        return min(most, THRIFT * self.tail * room.min())

    def sides(self, regret: float) -> tuple[Curves, Curves]:
        process = self.process
        low, high = process.return_range
        floor, in_place = low - (high - low) / 8 - 1e-300, process.horizon is None
        task = Task(process.discount, self.tail, floor, 1.0, in_place, True, 0.0, self.regret)
        return Curves(process, task._replace(regret=regret)), Curves(process, task._replace(side=-1.0))

    def judged(self, upper: Curves, lower: Curves, pieces: list[Pieces]) -> Enclosure:
        above, below = upper.at_start(), lower.at_start()
        lows, highs = np.atleast_1d(*self.judge(above, below))
        rounding = self.rounding + 4 * ROUNDING * np.maximum(-lows, highs) * self.process.duration
        lows, highs = lows - rounding - 2 * self.trifle, highs + rounding
        worst = np.argmax((highs - lows) / self.tolerance.allowed(lows, highs))
        return Enclosure(above, below, lows, highs, float(lows[worst]), float(highs[worst]), pieces)

    def allowed(self, found: Enclosure) -> float:
        return self.tolerance.allowed(found.low, found.high)

    def met(self, found: Enclosure) -> bool:
        return self.tolerance.met(found.low, found.high)

    def narrowing(self, found: Enclosure, gaps: list[float], spent: int) -> float | None:
        """The factor by which to narrow the corridor; None if that has stopped helping or costs too much."""
        gap = found.gap
        hopeless = gap > 0.8 * gaps[-1] and gap < 64 * self.rounding
        hopeless |= len(gaps) > _PATIENCE and not gap < 0.9 * gaps[-_PATIENCE]
        if hopeless or spent > MOST_EFFORT or gap == 0:
            return None
        stuck = len(gaps) > 1 and gap > 0.95 * gaps[-1]  # a few large steps in a curve give way all at once
        return 0.21 if stuck else min(max(0.8 * self.allowed(found) / gap, 0.2), 0.7)
