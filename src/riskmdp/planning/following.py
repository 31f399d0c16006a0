"""Following a policy that keeps a budget.

Histories carried forward give a close estimate of its return, with no proof. Profiles carried backward
give proven bounds on one number: a nested objective, or the expected loss at one threshold.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskmdp.measures.base import Measure
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Process
from riskmdp.planning import backward, forward, losses, nested, profiles
from riskmdp.planning.accuracy import ROUNDING, Tolerance, corridor_widths
from riskmdp.planning.chain import Chain
from riskmdp.planning.envelope import HEIGHT

BELOW, ABOVE = -1.0, 1.0
_HISTORIES = 10_000
_MOST_HISTORIES = 1_500_000


def steps_to_follow(process: Process, negligible: float, spread: float | None = None) -> int | None:
    return None if process.undiscounted else process.horizon or process.steps_until(negligible, spread)


class Following:
    """The rest of the return is cut off once it is `negligible`. `openings` stand in for the policy's own budget."""

    def __init__(
        self, chain: Chain, negligible: float, openings: Sequence[float] = (), mean_only: bool = False
    ) -> None:
        assert chain.binding.policy.budget is not None
        self.chain, self.process = chain, (process := chain.process)
        self.openings = np.array(openings or [chain.binding.policy.budget.start])
        self.quota = max(_HISTORIES, 4 * process.size) // (8 if len(self.openings) > 1 else 1)
        self.rest: dict[float, Any] = {BELOW: 0.0, ABOVE: 0.0}
        if not (process.horizon or process.undiscounted):
            extremes = self._extreme_means(negligible) if mean_only else process.return_range
            self.rest = dict(zip(self.rest, extremes, strict=True))
        steps = steps_to_follow(process, negligible, np.max(self.rest[ABOVE] - self.rest[BELOW]))
        self.histories = forward.follow(chain, self.openings, steps, self.quota)
        self.steps = steps or len(self.histories.presence)
        self.cut_off = process.discount**self.steps
        size = np.abs(self.histories.outcomes) @ self.histories.probabilities + process.typical_reward
        size += np.abs(self.openings).max()
        self.rounding = 4 * ROUNDING * min(process.duration, self.steps) * size
        self.size = float(size)
        self.blur = 4 * ROUNDING * size
        self.span = self.openings.min() - self.blur, self.openings.max() + self.blur
        self.spans = []
        for step, (span, rows) in enumerate(backward.spans(process, chain.edge, *self.span, self.steps)):
            chain.refuse_if_stuck(rows, np.searchsorted(process.at(step).first_row, rows, "right") - 1, step)
            self.spans.append(span)
        self.least = self.openings[0] - max(span[1].max() for span in self.spans) + self.cut_off * self.rest[BELOW]
        self.most = self.openings[0] - min(span[0].min() for span in self.spans) + self.cut_off * self.rest[ABOVE]

    def _extreme_means(self, gap: float) -> tuple[Any, Any]:
        """By state, the worst and best mean that any choice among the policy's rows could have."""
        process, close = self.process, Tolerance(gap, 0.0, 0.0)
        if process.layers > 1:
            return process.return_range
        worst = -nested.solve(process.paying(-process.graph.reward), Mean(), close).high_by_state
        return worst[:-1], nested.solve(process, Mean(), close).high_by_state[:-1]

    def look_closer(self) -> None:
        if self.quota < _MOST_HISTORIES / 3 and not self.process.undiscounted:
            self.quota *= 3
            self.histories = forward.follow(self.chain, self.openings, self.steps, self.quota)

    def nested(self, measure: Measure, width: float, fading: bool = False) -> np.ndarray:
        """Rows of lower and upper bounds, with a column for each opening budget."""
        backup = profiles.Backup(1.0, self.process.discount, 1.0, measure.neutral, measure.parameters, 0.0, 1.0, False)
        nothing = np.zeros((3, 1))
        sides = [
            backward.Profiles(self.process, backup._replace(side=s), measure.pointer, nothing, nothing)
            for s in self.rest
        ]
        for side, rest in zip(sides, self.rest.values(), strict=True):
            side.now.pieces[HEIGHT, :-1] = side.space.rough[:] = rest
        return self._backward(sides, width, fading) + np.array([[-self.rounding], [self.rounding]])

    def loss(self, ended: dict[float, np.ndarray], threshold: float, width: float, tail: float = 1.0) -> np.ndarray:
        """Bounds on `E[loss(threshold - return)]`, on the sides for which a loss is given."""
        chance, sides = next(iter(ended.values())) is losses.STEP, []
        for side, loss in ended.items():
            corner = self.openings[0] - threshold - side * self.rounding
            last = losses.shifted(loss, corner + self.cut_off * self.rest[-side])
            backup = profiles.Backup(0.0, 1.0, 1.0, True, np.zeros(0), side, tail, chance, self.size)
            sides.append(backward.Profiles(self.process, backup, Mean().pointer, losses.shifted(loss, corner), last))
        return self._backward(sides, width)[:, 0]

    def _backward(self, sides: list[backward.Profiles], width: float, fading: bool = False) -> np.ndarray:
        process, presence = self.process, self.histories.presence
        menu, backup = profiles.Menu(self.chain.edge, np.zeros(0, np.int64)), sides[0].backup

        def influence(step: int) -> np.ndarray:
            mass = presence[step].astype(float) if step < len(presence) else np.zeros(process.size)
            return process.discount**step * mass

        total = sum(influence(step) @ corridor_widths(influence(step)) for step in range(self.steps))
        for step in reversed(range(self.steps)):
            shift = process.discount**step
            widths = width / total * corridor_widths(influence(step)) * (1 if backup.pay or backup.chance else shift)
            if backup.pay and not (process.horizon or process.undiscounted):
                widths[widths > self.rest[ABOVE] - self.rest[BELOW]] = np.inf
            for side in sides if fading else ():
                side.backup = side.backup._replace(parameters=shift * backup.parameters)
            backward.step_back(sides, [backward.Stage(process.at(step), shift, self.spans[step], widths, menu)])
        return np.array([self._at_openings(side) for side in sides])

    def _at_openings(self, side: backward.Profiles) -> np.ndarray:
        """At each opening, the outermost of the pieces that rounding could make its own."""
        edges, left, right = side.at_start(*self.span)
        openings, way = self.openings[:, None], side.backup.side
        near = (edges[1:] >= openings - self.blur) & (edges[:-1] <= openings + self.blur)
        heights = left + np.clip((openings - edges[:-1]) / np.diff(edges), 0, 1) * (right - left)
        return way * np.where(near, way * heights, -np.inf).max(axis=1)
