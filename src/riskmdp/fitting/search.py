"""The global search of one participant's likelihood.

Rough parameters are scanned on a grid and then refined around the best points, with no use of slopes. At each of their
values the model climbs in the smooth ones.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from riskmdp.errors import NotConverged
from riskmdp.fitting.ascent import Limits
from riskmdp.fitting.models import Model
from riskmdp.fitting.parameters import Space

LOOSE, EQUAL, _TIGHT = 1e-3, 1e-4, 1e-7
"""Differences in log likelihood: one that a profile can ignore, one that tells no fits apart, and the last step's."""
_IN_THE_RUNNING = 8.0
_STRIDE, SHARED_STEP, _FINEST_STEP = 8, 1 / 8, 1 / 128
"""In steps of a grid: those of a coarse scan, of the plans that a cohort shares, and of an estimate."""
_KEY = 4096.0 ** np.arange(3)
"""Makes one exact number of a setting of the rough parameters."""


class Spot(NamedTuple):
    point: np.ndarray
    value: float


class Prior(NamedTuple):
    centre: np.ndarray
    precision: np.ndarray


def grid(space: Space, box: np.ndarray, stride: int) -> np.ndarray:
    """A point for each setting of the rough parameters within the box."""
    axes = [
        np.arange(low, high + 1, stride) if rough else [low] for low, high, rough in zip(*box, space.rough, strict=True)
    ]
    return np.array(list(product(*axes)), float)


def along_tail(space: Space) -> np.ndarray:
    """The box with any further rough parameters at their tops, where the anxious agent is the precommitted one."""
    return np.where(space.rough & (np.cumsum(space.rough) > 1), space.box[1], space.box)


@cache
def _directions(moving: tuple[bool, ...]) -> np.ndarray:
    axes = np.eye(len(moving))[list(moving)]
    return np.r_[axes, -axes]


class Search:
    """Points are in the coordinates of `Space.box`."""

    def __init__(self, model: Model, data: Any, prior: Prior | None = None) -> None:
        self.model, self.data, self.space, self.prior = model, data, model.space, prior
        self.nothing = np.zeros(len(self.space.names))
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []
        self.best = Spot(self.nothing, -np.inf)

    @property
    def several(self) -> bool:
        """Whether more than one parameter is rough."""
        return self.space.rough.sum() > 1

    def climb(self, points: np.ndarray, box: np.ndarray, tolerance: float, floor: float = -np.inf) -> Spot:
        """Take each point, brought within the box, to its peak in the smooth parameters. Returns the highest."""
        self.model.stop_if_abandoned()
        points = np.minimum(np.maximum(points, box[0]), box[1])
        rough, natural = self.space.rough, self.space.natural(points)
        centre, precision = self.prior or (self.nothing, self.nothing)
        limits = Limits(box[0], box[1], self.nothing, centre, precision * ~rough, tolerance, floor)
        values = self.model.climb(self.data, natural, limits)
        if self.prior:
            values -= 0.5 * (natural - centre) ** 2 @ (precision * rough)
        points, top = np.where(rough, points, natural), values.argmax()
        self.seen.append((points, values))
        return Spot(points[top], float(values[top]))

    def above(self, cut: float) -> tuple[np.ndarray, np.ndarray]:
        """The points seen so far whose value is at least `cut`, and their values."""
        points, values = (np.concatenate(part) for part in zip(*self.seen, strict=True))
        self.seen = [(points, values)]
        return points[values >= cut], values[values >= cut]

    def refine(self, spot: Spot, box: np.ndarray, steps: tuple[float, float], tolerance: float) -> Spot:
        """A compass search in the rough parameters, from the first of the steps down to the second."""
        directions = _directions(tuple(self.space.rough & (box[0] < box[1])))
        step, last = steps
        while step >= last and len(directions):
            near = self.climb(spot.point + step * directions, box, tolerance, spot.value)
            if near.value > spot.value + 10 * tolerance:
                spot = near
            else:
                step /= 2
        return spot

    def settle(self, point: np.ndarray) -> None:
        """Refine a point in full, and keep it if it is the best."""
        box, first_step = self.space.box, 1 if self.several else SHARED_STEP / 2
        spot = self.refine(self.climb(point[None], box, _TIGHT), box, (first_step, _FINEST_STEP), 100 * _TIGHT)
        for _ in range(50):
            before, spot = spot, self.climb(spot.point[None], box, _TIGHT)
            if spot.value <= before.value + EQUAL:
                self.best = max(self.best, spot, key=lambda each: each.value)
                return
        raise NotConverged("The search did not settle on a peak. Narrow the bounds, or hold a parameter.")

    def run(self, starts: np.ndarray) -> None:
        box, rough = self.space.box, self.space.rough
        if not rough.any():
            self.settle(self.climb(starts, box, EQUAL).point)
            return
        line = along_tail(self.space)
        coarse = grid(self.space, line, _STRIDE)
        best = self.climb(np.concatenate([np.where(rough, coarse, start) for start in starts]), box, LOOSE)
        best = self._scan(grid(self.space, line, 1), best)
        best = self._close_in(best, line, 1 / 2, SHARED_STEP, 8 if self.several else 32)
        if self.several:
            best = self._scan(grid(self.space, box, _STRIDE), best)
            best = self._close_in(best, box, _STRIDE / 2, 1 / 2, 32)
        # A gentle softmax with few lapses and a sharp one with many can be separate peaks.
        rivals = far_apart(self.above(best.value - _IN_THE_RUNNING)[0], best.point, box)
        other = self.climb(np.concatenate([np.where(rough, rivals, start) for start in starts]), box, LOOSE)
        if other.value > best.value + 10 * LOOSE:
            best = self.refine(other, box, (2, SHARED_STEP), LOOSE)
        tied = self.above(max(best.value, other.value) - 10 * LOOSE)[0]
        self.climb(tied[np.argsort(-tied[:, rough.argmax()])[:32]], box, _TIGHT)
        points, values = self.above(max(best.value, other.value) - EQUAL)
        points = points[values >= values.max() - EQUAL]
        self.settle(points[points[:, rough.argmax()].argmax()])  # among equal fits, the least risk-averse

    def _scan(self, settings: np.ndarray, best: Spot) -> Spot:
        """Climb at each setting of the rough parameters, from the best fit's smooth ones."""
        return self._higher(np.where(self.space.rough, settings, best.point), best, self.space.box)

    def _higher(self, points: np.ndarray, best: Spot, box: np.ndarray) -> Spot:
        found = self.climb(points, box, LOOSE, best.value - _IN_THE_RUNNING / 2)
        return found if found.value > best.value else best

    def _close_in(self, best: Spot, box: np.ndarray, step: float, last: float, breadth: int) -> Spot:
        """Try the neighbours of the best few points, at ever shorter steps. This crosses small jumps and dips."""
        rough = self.space.rough
        moving, key = tuple(rough & (box[0] < box[1])), _KEY[: rough.sum()]
        directions = _directions(moving)
        diagonals = np.array(list(product(*((-1, 0, 1) if moves else (0,) for moves in moving))))
        while step >= last:
            points, values = self.above(best.value - _IN_THE_RUNNING * max(1, step))
            points = points[np.argsort(-values, kind="stable")]
            # The best of each neighbourhood, so that one broad peak does not crowd out the others.
            leaders = np.unique((points[:, rough] // (2 * step)) @ key, return_index=True)[1]
            around = points[np.sort(leaders)[:breadth], None] + step * directions
            around = np.r_[around.reshape(-1, len(rough)), points[0] + step * diagonals].clip(*box)
            tried = self.above(-np.inf)[0]
            first = np.unique(np.r_[tried, around][:, rough] @ key, return_index=True)[1]
            before = best
            if (first >= len(tried)).any():
                best = self._higher(around[first[first >= len(tried)] - len(tried)], best, box)
            if not best.value > before.value + 1:
                step /= 2
        return best


def far_apart(points: np.ndarray, first: np.ndarray, box: np.ndarray, most: int = 6) -> np.ndarray:
    """`first`, and those of the points that are farthest from it and each other."""
    chosen, width = [first], np.where(box[0] < box[1], box[1] - box[0], 1)
    distance = np.full(len(points), np.inf)
    while len(chosen) < most:
        distance = np.minimum(distance, np.abs((points - chosen[-1]) / width).max(axis=1))
        if distance.max() < 0.005:
            break
        chosen.append(points[distance.argmax()])
    return np.array(chosen)
