"""The global search of one participant's likelihood.

Rough parameters are scanned on a grid and then refined by a compass search, which needs no slope. At each of their
values the model climbs in the smooth ones.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from riskmdp.errors import NotConverged
from riskmdp.fitting.ascent import Limits
from riskmdp.fitting.models import Model
from riskmdp.fitting.parameters import Space

LOOSE, TIGHT = 1e-3, 1e-7
"""The least gains in log likelihood that are worth a step."""
_FINEST_STEP = 1 / 128
_SMALL_GRID = 200
_PEAKS = 4
_WORTH_REFINING = 6.0


class Spot(NamedTuple):
    point: np.ndarray
    value: float


class Prior(NamedTuple):
    centre: np.ndarray
    precision: np.ndarray


def grid(space: Space) -> np.ndarray:
    """Every setting of the rough parameters to scan, as an array with an axis for each parameter, and one more.

    Values fall along each axis, so that among equal fits the first is the least risk-averse.
    """
    axes = [np.arange(high, -1, -1) if rough else [high] for high, rough in zip(space.box[1], space.rough, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).astype(float)


@cache
def _directions(moving: tuple[bool, ...], diagonal: bool) -> np.ndarray:
    every = np.array(list(product(*((1, 0, -1) if moves else (0,) for moves in moving))), float)
    length = np.abs(every).sum(axis=1)
    return every[length > 0 if diagonal else length == 1]


class Search:
    """Points are in the coordinates of `Space.box`."""

    def __init__(self, model: Model, data: Any, prior: Prior | None = None) -> None:
        self.model, self.data, self.space, self.prior = model, data, model.space, prior
        self.nothing = np.zeros(len(self.space.names))
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []
        self.best = Spot(self.nothing, -np.inf)

    def climb(self, points: np.ndarray, box: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The points with their smooth parameters at a peak, and their values."""
        rough, natural = self.space.rough, self.space.natural(points)
        centre, precision = self.prior or (self.nothing, self.nothing)
        values = self.model.climb(
            self.data, natural, Limits(box[0], box[1], self.nothing, centre, precision * ~rough, tolerance)
        )
        if self.prior:
            values -= 0.5 * (natural - centre) ** 2 @ (precision * rough)
        points = np.where(rough, points, natural)
        self.seen.append((points, values))
        return points, values

    def highest(self, points: np.ndarray, box: np.ndarray, tolerance: float) -> Spot:
        points, values = self.climb(np.minimum(np.maximum(points, box[0]), box[1]), box, tolerance)
        top = values.argmax()
        return Spot(points[top], float(values[top]))

    def refine(self, spot: Spot, box: np.ndarray, steps: tuple[float, float], tolerance: float) -> Spot:
        """A compass search in the rough parameters, from the first of the steps down to the second."""
        directions = _directions(tuple(self.space.rough & (box[0] < box[1])), tolerance < LOOSE)
        step, last = steps
        while step >= last and len(directions):
            near = self.highest(spot.point + step * directions, box, tolerance)
            if near.value > spot.value + 10 * tolerance:
                spot = near
            else:
                step /= 2
        return spot

    def settle(self, spot: Spot) -> Spot:
        """Refine a spot in full, and keep it if it is the best."""
        box = self.space.box
        spot = self.refine(self.highest(spot.point[None], box, TIGHT), box, (1 / 16, _FINEST_STEP), TIGHT)
        for _ in range(50):
            before, spot = spot, self.highest(spot.point[None], box, TIGHT)
            if spot.value <= before.value + LOOSE / 10:
                self.best = max(self.best, spot, key=lambda each: each.value)
                return self.best
        raise NotConverged("The search did not settle on a peak. Narrow the bounds, or hold a parameter.")

    def run(self, starts: np.ndarray) -> Spot:
        box, rough = self.space.box, self.space.rough
        if not rough.any():
            return self.settle(self.highest(starts, box, LOOSE / 10))
        peaks = [self.highest(np.where(rough, peak, [peak, *starts]), box, TIGHT) for peak in self._peaks(starts)]
        floor = max(peak.value for peak in peaks) - _WORTH_REFINING
        peaks = [self.refine(peak, box, (1 / 2, 1 / 8), LOOSE) for peak in peaks if peak.value >= floor]
        return self.settle(peaks[_first_best(np.array([peak.value for peak in peaks]))])

    def _peaks(self, starts: np.ndarray) -> np.ndarray:
        """The best of the grid's local maxima."""
        settings = grid(self.space)
        shape, flat = settings.shape[:-1], settings.reshape(-1, settings.shape[-1])
        small = len(flat) <= _SMALL_GRID
        scans = [
            self.climb(np.where(self.space.rough, flat, start), self.space.box, 100 * TIGHT if small else 30 * LOOSE)
            for start in (starts if small else starts[:1])
        ]
        points, values = (np.stack(part) for part in zip(*scans, strict=True))
        points, values = points[values.argmax(axis=0), np.arange(len(flat))], values.max(axis=0)
        landscape = values.reshape(shape).squeeze()
        beside = ndimage.generate_binary_structure(landscape.ndim, 1)
        is_peak = landscape >= ndimage.maximum_filter(landscape, footprint=beside, mode="nearest") - LOOSE / 10
        plateau = ndimage.label(is_peak)[0].ravel()  # a flat stretch counts once
        members = [np.flatnonzero(plateau == label) for label in range(1, plateau.max() + 1)]
        tops = np.array([each[_first_best(values[each])] for each in members])
        return points[np.sort(tops[np.argsort(-values[tops], kind="stable")[:_PEAKS]])]

    def above(self, cut: float) -> tuple[np.ndarray, np.ndarray]:
        """The points seen so far whose value is at least `cut`, and their values."""
        points, values = (np.concatenate(part) for part in zip(*self.seen, strict=True))
        self.seen = [(points, values)]
        return points[values >= cut], values[values >= cut]


def _first_best(values: np.ndarray) -> int:
    return int(np.argmax(values >= values.max() - LOOSE / 10))
