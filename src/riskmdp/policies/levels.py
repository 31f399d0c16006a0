"""A risk level held in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmdp.model import ragged
from riskmdp.policies.modes import Draws, Modes, Seen


def adjusted(level: Any, proposed: Any, raising: float, lowering: float) -> Any:
    """The level moved toward the proposed one: the share `raising` of the way up, or `lowering` of the way down."""
    rate = raising * (proposed > level) + lowering * (proposed <= level)
    return (1 - rate) * level + rate * proposed


def between(levels: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place on the grid below each level, and how far it lies toward the next, from 0 to 1."""
    below = np.clip(np.searchsorted(levels, level, "right") - 1, 0, len(levels) - 2)
    share = (level - levels[below]) / (levels[below + 1] - levels[below])
    return below, np.where(np.abs(share - share.round()) < 1e-9, share.round(), share)


@dataclass(frozen=True, eq=False)
class Levels(Modes):
    """A mode is a place on a grid of levels. A level between two places goes to either at random, keeping its mean.

    A step that the plan did not foresee leaves the level as it is.
    """

    levels: np.ndarray
    opening: np.ndarray
    """The level on beginning in each state."""
    steps: int
    key: np.ndarray
    """Rising, one for each foreseen step: `((step * states + state) * levels + mode) * states + next state`."""
    reward: np.ndarray
    next_level: np.ndarray
    raising: float = 1.0
    lowering: float = 1.0

    def begin(self, state: np.ndarray) -> Draws:
        return self._rounded(self.opening[state])

    def after(self, seen: Seen) -> Draws:
        states, level = len(self.opening), self.levels[seen.mode]
        node = np.minimum(seen.step, self.steps - 1).astype(np.int64) * states + seen.state
        key = (node * len(self.levels) + seen.mode) * states + seen.next_state
        begin, end = np.searchsorted(self.key, key), np.searchsorted(self.key, key, "right")
        which, entry = ragged.spans(begin, end)
        # Outcomes that share a next state are told apart by their rewards.
        distance = np.abs(self.reward[entry] - next(iter(seen.signals.values()))[which])
        nearest = ragged.greatest(ragged.offsets(end - begin), -distance)[end > begin]
        proposed = level.copy()
        proposed[which[nearest]] = self.next_level[entry[nearest]]
        return self._rounded(self.moved(level, proposed))

    def moved(self, level: Any, proposed: Any) -> Any:
        return adjusted(level, proposed, self.raising, self.lowering)

    def meaning(self, mode: np.ndarray) -> dict[str, np.ndarray]:
        return {"level": self.levels[mode]}

    def _rounded(self, level: np.ndarray) -> Draws:
        below, share = between(self.levels, level)
        chance = np.stack([1 - share, share], axis=1)
        which, upper = np.nonzero(chance)
        return Draws(which, below[which] + upper, chance[which, upper])
