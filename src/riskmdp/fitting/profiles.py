"""Profile-likelihood intervals: the values of a parameter at which the others can be refitted to within a set drop."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from riskmdp.fitting.search import LOOSE, SHARED_STEP, Search, Spot, far_apart

_MOST_TRIES = 40
_RESTARTS = 5


class End(NamedTuple):
    at: float
    depth: float
    """The root of twice the drop in log likelihood: that for the confidence, or less if a bound came first."""


def _depth_for(confidence: float, jumps: bool) -> float:
    """Where a likelihood jumps, its ratio is that of a threshold (Hansen 2000); chi-squared would be too narrow."""
    return math.sqrt(-2 * math.log(1 - math.sqrt(confidence))) if jumps else NormalDist().inv_cdf((1 + confidence) / 2)


def intervals(search: Search, confidence: float) -> np.ndarray:
    """An array by parameter, side and field of `End`. Where several stretches fit, the interval spans them all.

    Should a profile pass the best fit, the search takes the better one and the profiles begin again.
    """
    space = search.space
    ends = np.full((len(space.names), 2, 2), np.nan)
    for _ in range(_MOST_TRIES):
        best = search.best
        restarts = far_apart(
            search.above(best.value - _depth_for(confidence, False) ** 2 / 2)[0], best.point, space.box
        )
        for axis in np.flatnonzero(space.free).tolist():
            depth = _depth_for(confidence, space.parameters[axis].jumps)
            ends[axis] = [_Profile(search, axis, side, depth).end(restarts) for side in (-1, 1)]
        points, values = search.above(best.value)
        if values.max() > best.value + LOOSE:
            search.settle(points[values.argmax()])
        if search.best.value <= best.value + 50 * LOOSE:
            break
    at = np.sort(np.stack([*ends[:, :, 0].T, search.best.point]), axis=0)[[0, 2]]
    ends[:, :, 0] = np.where(space.free, space.natural(at), np.nan).T
    return ends


class _Profile:
    """One parameter's profile, on one side of the estimate."""

    def __init__(self, search: Search, axis: int, side: int, depth: float) -> None:
        self.search, self.axis, self.side, self.depth = search, axis, side, depth
        self.best, self.rough = search.best, search.space.rough[axis]
        low, high = search.space.box[:, axis]
        self.bound, self.first_step = high if side > 0 else low, (high - low) / 25
        self.resolution = SHARED_STEP if self.rough else 2e-4 * abs(self._position(self.best)) + 1e-8 * (high - low)

    def end(self, restarts: np.ndarray) -> End:
        points, values = self.search.above(self.best.value - self.depth**2 / 2)
        farthest = np.lexsort((values, self.side * points[:, self.axis]))[-1]
        inner = Spot(points[farthest], values[farthest])
        if self._position(inner) == self.bound and self._depth(inner) > 0:
            inner = self._at(self.bound, inner.point[None])
        for _ in range(_RESTARTS):
            end, outer = self._crossing(inner)
            if outer is None or len(restarts) == 1:
                break
            # The other parameters may have a better peak than the one that was followed.
            inner = self._at(self._position(outer), restarts)
            if self._depth(inner) > self.depth - 0.03:
                break
            end = End(self._position(inner), self._depth(inner))
        return end

    def _position(self, spot: Spot) -> float:
        return float(spot.point[self.axis])

    def _depth(self, spot: Spot) -> float:
        return math.sqrt(2 * min(max(self.best.value - spot.value, 0), 1e6))

    def _at(self, position: float, starts: np.ndarray) -> Spot:
        box = self.search.space.box.copy()
        box[:, self.axis] = position
        spot = self.search.climb(starts, box, LOOSE)
        return self.search.refine(spot, box, (2, 1) if self.search.several else (1 / 2, SHARED_STEP), LOOSE)

    def _crossing(self, inner: Spot) -> tuple[End, Spot | None]:
        """Go outward to a spot that is too deep, then close in. The depth is nearly linear in the parameter."""
        outer, origin = None, self._position(self.best)
        for tries in range(_MOST_TRIES):
            near, near_depth = self._position(inner), self._depth(inner)
            if outer is None:
                if near == self.bound:
                    break
                gone = abs(near - origin)
                stride = gone * min(1.05 * self.depth / max(near_depth, 1e-9) - 1, 4)
                stride = max(stride, self.resolution if near_depth > 0.3 else self.first_step)
                position = near + self.side * stride if stride < abs(self.bound - near) else self.bound
            else:
                width, far_depth = self._position(outer) - near, self._depth(outer)
                share = (self.depth - near_depth) / (far_depth - near_depth)
                close = min(self.depth - near_depth, far_depth - self.depth) < 0.03 and far_depth - near_depth < 0.5
                if close or abs(width) < 1.5 * self.resolution:
                    return End(near + share * width, self.depth), outer
                position = near + width * (0.5 if tries % 3 == 2 else min(max(share, 0.05), 0.95))
                position = near + self.side * min(
                    max(abs(position - near), self.resolution), abs(width) - self.resolution
                )
            if self.rough:
                position = round(position / self.resolution) * self.resolution
            spot = self._at(position, inner.point[None])
            inner, outer = (spot, outer) if self._depth(spot) < self.depth else (inner, spot)
        last = outer or inner
        return End(self._position(last), min(self._depth(last), self.depth)), outer
