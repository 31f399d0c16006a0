"""Shortfall curves with no horizon: sweeps until they settle, in ever narrower corridors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.planning import budget
from riskmdp.planning.accuracy import corridor_widths
from riskmdp.planning.budget import Enclosure, Shortfall
from riskmdp.planning.curves import Curves, sweep
from riskmdp.planning.influence import influence
from riskmdp.runtime import progress

# After this many laps in one corridor, curves are taken to need as many as an episode has steps.
_TRIAL = 3000


class Settling:
    def __init__(self, shortfall: Shortfall) -> None:
        self.shortfall, self.process = shortfall, (process := shortfall.process)
        acting = np.flatnonzero(np.diff(process.graph.first_row))
        self.order = acting[np.argsort(-shortfall.neutral.low_by_state[acting], kind="stable")].astype(np.uint32)
        steps = min(int(14 * process.duration), 2000)
        weight = sum(influence(process, shortfall.tail, steps), np.full(process.size + 1, process.discount**steps))
        self.widths = corridor_widths(weight / weight.max())
        # A small model with long episodes is gone over many times in each sweep, or the calls would cost the most.
        self.laps = int(max(1, min(process.duration / 16, 4000 / process.outcomes_per_step)))
        self.preference = shortfall.means.scores(shortfall.neutral.low_by_state)

    def run(self) -> Enclosure:
        shortfall = self.shortfall
        self._begin(shortfall.regret)
        regret = shortfall.thrift(self.found, math.inf)
        if not self._settles_unthinned():
            self._begin(regret)
        with suppress(TooLarge):  # the curves so far still hold the truth
            self._narrow()
        if not shortfall.slack:
            return self._judge()
        greedy = self.upper.task._replace(slack=shortfall.slack)
        sweep([(self.upper, greedy)], self.process.graph, self.order, self.widths, self.preference)
        pieces = self.upper.pieces()
        return shortfall.judged(
            self.upper, self.lower, [shortfall.reshaped.restored(pieces) if shortfall.reshaped else pieces]
        )

    @property
    def spent(self) -> int:
        return self.upper.spent + self.lower.spent

    def _begin(self, regret: float) -> None:
        self.upper, self.lower = sides = self.shortfall.sides(regret)
        for curves, (knot, kink) in zip(sides, _outer_curves(self.shortfall, self.order, regret), strict=True):
            curves.begin_with(self.order, knot, kink)
        self._judge()

    def _judge(self) -> Enclosure:
        self.found = self.shortfall.judged(self.upper, self.lower, [])
        return self.found

    def _sweeps(self, sides: Sequence[Curves], width: float, effort: float = math.inf) -> Iterator[int]:
        """Sweep until nothing moves, and give the number of curves that each sweep changed."""
        laps, sifting = self.laps if width else 1, width > 0 and len(sides) > 1 and not self.shortfall.regret
        order, duration = np.tile(self.order, laps), self.process.duration / laps
        before = sides[0].spent
        for done in range(int(40 * duration) + 40):
            if done * laps > _TRIAL and (sides[0].spent - before) / done * duration > budget.MOST_EFFORT:
                raise TooLarge("Episodes are too long to sweep through.")
            # A row that is worse by the whole gap is set aside, and looked at again now and then.
            settings: dict[str, Any] = {
                "everything": not done % int(2 * duration),
                "margin": self.found.gap / width if sifting else 0.0,
            }
            tasks = [(curves, curves.task._replace(**settings)) for curves in sides]
            yield (changed := sweep(tasks, self.process.graph, order, width * self.widths, self.preference, effort))
            if not changed or sides[0].spent > budget.MOST_EFFORT:
                return

    def _settles_unthinned(self) -> bool:
        if len(self.process.graph.reward) > 2000:
            return False
        try:
            for _ in self._sweeps([self.upper, self.lower], 0.0, budget.EXACT_EFFORT / 8):
                if self.spent > budget.EXACT_EFFORT / 4:
                    return False
        except TooLarge:
            return False
        self._judge()
        return True

    def _narrow(self) -> None:
        shortfall, duration = self.shortfall, self.process.duration
        gaps, width = [self.found.gap], self.found.gap / duration / 8
        while not shortfall.met(self.found):
            busiest = 0
            for changed in self._sweeps([self.upper, self.lower], width):
                before, found, busiest = self.found.gap, self._judge(), max(busiest, changed)
                progress.report_gap(budget.TASK, gaps[0], found.gap, shortfall.allowed(found))
                slowing = before - found.gap < 0.3 * found.gap * self.laps / duration
                fading = slowing and found.gap < 0.6 * gaps[-1] and changed < 0.7 * busiest
                if fading or shortfall.met(found) or self.spent > budget.MOST_EFFORT:
                    break
            if shortfall.reshaped and self.found.gap > 0.8 * gaps[-1] and not shortfall.met(self.found):
                self._come_down(width)
            if (factor := shortfall.narrowing(self.found, gaps, self.spent)) is None:
                return
            width, gaps = min(width * factor, self.found.gap / duration), [*gaps, self.found.gap]
            self.upper.task = self.upper.task._replace(regret=shortfall.thrift(self.found, self.upper.task.regret))

    def _come_down(self, width: float) -> None:
        """Where the agent can dawdle at almost no risk, the lower curves hardly rise.

        But curves that have come down from above until no backup can lower them are below the truth too.
        """
        guess = self.upper.copy(self.lower.task._replace(descending=True))
        *_, changed = self._sweeps([guess], width)
        guess.task, guess.spent = self.lower.task, guess.spent + self.lower.spent
        if not changed and self.shortfall.judged(self.upper, guess, []).gap < self.found.gap:
            self.lower = guess
            self._judge()


def _outer_curves(shortfall: Shortfall, nodes: np.ndarray, regret: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Knots and kinks to begin with, which a backup can only move towards the truth.

    Above: the better of playing for the worst case, and of playing for the mean with the widest spread
    possible. Below: the best mean with no spread at all.
    """
    process = shortfall.process
    floor, ceiling = process.return_range
    lower = shortfall.neutral.high_by_state[nodes, None], np.ones((len(nodes), 1))
    if shortfall.reshaped:
        return [(np.full((len(nodes), 1), floor), lower[1]), lower]
    worst = np.maximum(shortfall.safest.low_by_state[nodes], floor)  # or rounding could put knots out of order
    mean = np.maximum(shortfall.neutral.low_by_state[nodes], worst)
    slope = np.clip((ceiling - mean) / max(ceiling - floor, 1e-300), 0, 1)
    # Playing for the worst case has a regret of its own. It is the better way between these two budgets.
    lift = np.minimum(regret * (mean - worst), slope * (worst - floor))
    begin = np.clip(floor + lift / np.maximum(slope, 1e-300), floor, worst)
    end = np.clip(worst + (slope * (worst - floor) - lift) / np.maximum(1 - slope, 1e-300), worst, ceiling)
    knot = np.stack([np.full(len(nodes), floor), begin, worst, end, np.maximum(ceiling, end)], 1)
    return [(knot, np.stack([slope, -slope, np.ones(len(nodes)), slope - 1, 1 - slope], 1)), lower]
