"""Evaluating a policy that keeps a budget.

Histories carried forward give a close estimate with no proof. Profiles carried backward give proven
bounds, on a nested objective or on the shortfall below one threshold. The shortfall is convex in the
threshold, so a few thresholds, placed by the estimate, enclose all of it that matters.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.planning import forward, profiles
from riskmdp.planning.accuracy import ROUNDING, Tolerance, corridor_widths
from riskmdp.planning.chain import Chain
from riskmdp.planning.curves import Curve
from riskmdp.runtime import memory, progress, threads

# Thresholds, and how many times wider than usual the bounds at each may be.
Placed = tuple[np.ndarray, np.ndarray]

_ROUNDS = 6
_HISTORIES = 10_000
_MOST_HISTORIES = 1_500_000
_MOST_PIECES = 20_000_000


class Budgeted:
    def __init__(self, chain: Chain, tolerance: Tolerance) -> None:
        assert chain.binding.policy.budget is not None
        self.chain, self.process, self.tolerance = chain, chain.process, tolerance
        self.budget = chain.binding.policy.budget
        self.floor, self.ceiling = self.process.return_range
        self.steps = self.process.horizon or self.process.steps_until(tolerance.allowed(0, 0) / 300)
        memory.require(40 * self.steps * self.process.size, f"Following {self.steps:,} steps", "Use a horizon.")
        self.spans = list(self._spans())
        self.quota = max(_HISTORIES, 4 * self.process.size)
        self.histories = forward.follow(chain, self.budget, self.steps, self.quota)
        size = np.abs(self.histories.outcomes) @ self.histories.probabilities + self.process.typical_reward
        self.rounding = 4 * ROUNDING * self.process.duration * (size + abs(self.budget.start))

    def nested(self, measure: Measure) -> tuple[float, float]:
        if measure.neutral and self._exact:
            return self._of_histories(measure)
        scale, found = self.histories.outcomes @ self.histories.probabilities, (-math.inf, math.inf)
        width = 0.7 * self.tolerance.allowed(scale, scale)

        def one_side(side: float) -> float:
            backup = profiles.Backup(1.0, self.process.discount, 1.0, measure.neutral, measure.parameters, side, 1.0)
            last = [[0.0], [self.ceiling if side > 0 else self.floor], [0.0]]
            values = self._backward(backup, measure, width, np.zeros((3, 1)), np.array(last))
            return measure.apply(values, self.process.start_probability)[0] + side * self.rounding

        for _ in range(_ROUNDS):
            try:
                low, high = threads.each(one_side, [-1.0, 1.0], math.inf)
            except TooLarge:
                break
            found = low, high
            if self.tolerance.met(low, high):
                break
            width *= max(0.6 * self.tolerance.allowed(low, high) / (high - low), 0.02)
        return found

    def cvar(self, tail: float, optimum: Callable[[Tolerance], float]) -> tuple[float, float]:
        """`optimum` gives an upper bound on every policy's CVaR, to a tolerance."""
        if self._exact:
            return self._of_histories(CVaR(tail))
        estimate, start, found = self._estimate(), self.budget.start, (-math.inf, math.inf)
        value = estimate.cvar_by_knot(tail).max()
        allowed = self.tolerance.allowed(value, value)
        if value - (start - estimate(start) / tail) < allowed / 10:
            # The policy seems made for this tail, and then its own budget is the one threshold needed.
            with suppress(TooLarge):
                low = start - self._shortfall(start, 1.0, tail, allowed / 10) / tail
                if self.tolerance.met(*(found := (low, optimum(self.tolerance.times(0.7))))):
                    return found
        for upper, lower in self._enclosures(tail, lambda allowed: self._around_the_edge(tail, allowed)):
            found = max(found[0], upper.cvar_by_knot(tail).max()), min(found[1], lower.cvar_by_knot(tail).max())
            if self.tolerance.met(*found):
                break
        return found

    def distribution(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Outcomes, probabilities, and a bound on the error in the shortfall below any threshold."""
        error = self._unfollowed + self.rounding if self._exact else math.inf
        for upper, lower in () if self._exact else self._enclosures(1.0, self._spread_out):
            estimate = self._estimate()
            budgets = np.concatenate([upper.knot, lower.knot, estimate.knot])
            error = max((upper(budgets) - estimate(budgets)).max(), (estimate(budgets) - lower(budgets)).max())
            mean = estimate.knot[-1] - estimate.height[-1]
            if self.tolerance.met(mean, mean + error):
                break
        return self.histories.outcomes, self.histories.probabilities, float(error)

    @property
    def _exact(self) -> bool:
        return not self.histories.merged

    @property
    def _unfollowed(self) -> float:
        return 0.0 if self.histories.finished else self.process.discount**self.steps * max(self.ceiling, -self.floor)

    def _of_histories(self, measure: Measure) -> tuple[float, float]:
        value = measure.apply(self.histories.outcomes, self.histories.probabilities)[0]
        return value - self._unfollowed - self.rounding, value + self._unfollowed + self.rounding

    def _estimate(self) -> Curve:
        return Curve.of(self.histories.outcomes, self.histories.probabilities)

    def _spans(self) -> Iterator[np.ndarray]:
        """By step, the least and greatest discounted budget that each state can be reached with."""
        process, empty = self.process, np.array([[np.inf], [-np.inf]])
        span = np.tile(empty, process.size + 1)
        blur = 64 * ROUNDING * (abs(self.budget.start) + process.typical_reward) + 1e-300
        span[:, process.start] = [[self.budget.start - blur], [self.budget.start + blur]]
        for step in range(self.steps):
            yield span
            graph, onward = process.at(step), np.tile(empty, process.size + 1)
            used = np.zeros(graph.first_row[-1] - graph.first_row[0], bool)
            profiles.widen(graph, self.chain.edge, self.budget.discount**step, span, used, onward)
            rows = np.flatnonzero(used) + graph.first_row[0]
            self.chain.refuse_if_stuck(rows, np.searchsorted(graph.first_row, rows, "right") - 1, step)
            span = onward

    def _backward(
        self, backup: profiles.Backup, measure: Measure, width: float, ended: np.ndarray, last: np.ndarray
    ) -> np.ndarray:
        """Bounds on one side at each start state. `ended` is the profile after the end, `last` at the cut-off."""
        process = self.process
        last = ended if process.horizon else last
        later = np.hstack([np.tile(last, process.size), ended])
        first = np.append(np.arange(process.size + 1) * last.shape[1], later.shape[1])
        cursors, scratch = np.empty((2, process.longest_row + 3), np.int64), np.empty((3, process.longest_row))
        room, work = 4096, np.empty((3, 3, 4096))

        def influence(step: int) -> np.ndarray:
            presence = self.histories.presence
            return process.discount**step * (
                presence[step].astype(float) if step < len(presence) else np.zeros(process.size)
            )

        total = sum(influence(step) @ corridor_widths(influence(step)) for step in range(self.steps))
        for step in reversed(range(self.steps)):
            shift = process.discount**step
            widths = width / total * corridor_widths(influence(step)) * (shift if backup.pay == 0 else 1)
            arguments: tuple = (process.at(step), self.chain.edge, self.spans[step], backup._replace(shift=shift))
            arguments += (measure.pointer, widths, first, later)
            first = np.zeros(process.size + 2, np.int64)
            while not profiles.step_back(*arguments, first, later := np.empty((3, room)), cursors, scratch, work):
                if (room := 4 * room) > 4 * _MOST_PIECES:
                    raise TooLarge("This policy's profiles have too many pieces.")
                work = np.empty((3, 3, room))
            first[-1] = first[-2] + ended.shape[1]
            later[:, first[-2] : first[-1]] = ended
        which, pieces = ragged.members(first, process.start)
        return backup.side * np.maximum.reduceat(backup.side * later[profiles.HEIGHT, pieces], ragged.run_starts(which))

    def _shortfall(self, threshold: float, side: float, tail: float, width: float) -> float:
        def hinge(rest: float) -> np.ndarray:
            """The shortfall by discounted budget, if the rewards still to come are worth `rest`."""
            corner = self.budget.start - threshold + rest
            return np.array([[np.nextafter(corner, -np.inf), corner], [0.0, 0.0], [0.0, 1.0]])

        rest = self.process.discount**self.steps * (self.floor if side > 0 else self.ceiling)
        backup = profiles.Backup(0.0, 1.0, 1.0, True, np.zeros(0), side, tail)
        values = self._backward(backup, Mean(), width, hinge(0.0), hinge(rest))
        return max(float(values @ self.process.start_probability) + side * self.rounding * tail, 0.0)

    def _enclosures(self, tail: float, place: Callable[[float], Placed]) -> Iterator[tuple[Curve, Curve]]:
        """Ever closer curves above and below the shortfall, from thresholds placed for the gap allowed."""
        value = CVaR(tail).apply(self.histories.outcomes, self.histories.probabilities)[0]
        for attempt in range(_ROUNDS):
            allowed = self.tolerance.allowed(value, value) / 1.3**attempt
            try:
                if attempt and self.quota < _MOST_HISTORIES / 3:
                    self.quota *= 3
                    self.histories = forward.follow(self.chain, self.budget, self.steps, self.quota)
                thresholds, leeway = place(allowed)
                bounds: list[list[float]] = []
                for threshold, width in zip(thresholds, leeway * allowed / 5 / 1.5**attempt, strict=True):
                    progress.report("Proving the bounds", len(bounds) / len(thresholds))
                    one_side = partial(self._shortfall, threshold, tail=tail, width=width)
                    bounds.append(threads.each(one_side, [1.0, -1.0], math.inf))
            except TooLarge:
                return
            above, below = np.array(bounds).T
            yield _convex_enclosure(thresholds, above, below, self.floor, self.ceiling)

    def _around_the_edge(self, tail: float, allowed: float) -> Placed:
        """The estimated edge of the tail, and steps that double outward until CVaR's formula has fallen."""
        estimate = self._estimate()
        edge = estimate.knot[np.argmax(estimate.cvar_by_knot(tail))]
        distances = allowed * tail / 4 * 1.25 ** np.arange(200)
        falls = [
            edge - estimate(edge) / tail - (at - estimate(at) / tail) > allowed / 5
            for at in (edge - distances, edge + distances)
        ]
        reach = [distances[np.argmax(fallen)] for fallen in falls]
        near = min(reach)
        sides = [np.geomspace(near, far, 1 + math.ceil(math.log(far / near, 2.5) - 0.3)) for far in reach]
        # One more each way, well clear of the bounds' own error, shows that the formula goes on falling.
        left, right = (np.append(side, 4 * side[-1]) for side in sides)
        offsets = np.concatenate([-left[::-1], [0.0], right])
        return edge + offsets, np.clip(np.abs(offsets) / near, 1, 4)

    def _spread_out(self, allowed: float) -> Placed:
        """Thresholds between which the estimate bends so little that lines through them stay near it."""
        estimate = self._estimate()
        thresholds = np.array([estimate.knot[0] - allowed, estimate.knot[-1] + allowed])
        while len(thresholds) < 200:
            heights = estimate(thresholds)
            upper, lower = _convex_enclosure(thresholds, heights, heights, self.floor, self.ceiling)
            budgets = np.append(lower.knot, estimate.knot)
            budgets = budgets[(budgets > thresholds[0]) & (budgets < thresholds[-1])]
            apart = np.maximum(upper(budgets) - estimate(budgets), estimate(budgets) - lower(budgets))
            if apart.max() < 0.6 * allowed:
                break
            after = np.searchsorted(thresholds, budgets[np.argmax(apart)])
            thresholds = np.insert(thresholds, after, thresholds[after - 1 : after + 1].mean())
        return thresholds, np.full(len(thresholds), 2.0)


def _convex_enclosure(
    at: np.ndarray, above: np.ndarray, below: np.ndarray, floor: float, ceiling: float
) -> tuple[Curve, Curve]:
    """All that bounds at some thresholds say of a convex curve with slopes from 0 to 1 that is 0 at `floor`.

    Chords lie above it. A chord that is carried on past either end lies below it.
    """
    left, right = min(floor, at[0]), max(ceiling, at[-1])
    upper = Curve(np.append(left, at), np.append(0.0, above))
    run = np.diff(at)
    # For the stretch after each threshold, the least slope; for the stretch before it, the greatest.
    least = np.append(0.0, np.clip((below[1:] - above[:-1]) / run, 0, 1))
    most = np.append(np.clip((above[1:] - below[:-1]) / run, 0, 1), 1.0)
    points = [(left, 0.0), (max(left, at[0] - below[0] / max(most[0], 1e-300)), 0.0)]
    for i in range(len(at)):
        points.append((at[i], below[i]))
        if i + 1 < len(at) and most[i + 1] > least[i]:
            step = (below[i] - below[i + 1] + most[i + 1] * run[i]) / (most[i + 1] - least[i])
            if 0 < step < run[i]:
                points.append((at[i] + step, below[i] + least[i] * step))
    points.append((right, below[-1] + least[-1] * (right - at[-1])))
    return upper, Curve(*np.array(points).T)
