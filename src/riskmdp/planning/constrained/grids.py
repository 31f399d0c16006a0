"""Ladders whose modes are an even grid of totals."""

import itertools
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from riskmdp.planning.constrained.kernels import Moves
from riskmdp.planning.constrained.ladders import Ladder
from riskmdp.planning.constrained.stages import Layer, Stage
from riskmdp.policies.totals import Track

Box = tuple[tuple[int, int], ...]

_NONE, _FLAT = np.zeros(0, np.uint32), np.zeros(2)


class Grid:
    """The cells that each step needs. Nothing large is made until the ladder is asked for.

    `focus` holds, for each track, two totals outside which its payoffs are straight lines. A total that is sure to end
    out there is kept at the brink, which spares most cells of a discounted model.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        tracks: Sequence[Track],
        ranges: np.ndarray,
        exact: Sequence[bool],
        focus: np.ndarray,
    ) -> None:
        self.stages, self.tracks, self.focused = stages, tracks, bool(np.isfinite(focus).any())
        self.cell = np.array([track.cell for track in tracks]).reshape(-1, 1)
        self.windows = self._reached(ranges, exact)
        """By step and track, the first and last cell, as floats."""
        self.first, self.last = self.windows[:, :, 0].min(axis=0), self.windows[:, :, 1].max(axis=0)
        if self.focused:
            self.brinks = self._brinks(focus)
            low, high = np.moveaxis(self.brinks[1:], 2, 0)
            # A brink needs cells beside it, or the bound would see a bend there.
            self.windows[1:, :, 0] = np.clip(self.windows[1:, :, 0], low, high - 2)
            self.windows[1:, :, 1] = np.clip(self.windows[1:, :, 1], low + 2, high)
            self.first = np.minimum(self.first, self.windows[:, :, 0].min(axis=0))
            self.last = np.maximum(self.last, self.windows[:, :, 1].max(axis=0))
        with np.errstate(over="ignore"):
            self.widths = np.prod(np.diff(self.windows, axis=2)[:, :, 0] + 1, axis=1)

    def _reached(self, ranges: np.ndarray, exact: Sequence[bool]) -> np.ndarray:
        found, steps = np.rint(ranges / self.cell), np.arange(len(ranges))
        for position, track in enumerate(self.tracks):
            if not exact[position]:
                # Rounding moves a total by up to a cell a step, but if it is unbiased, seldom so far.
                low, high = found[:, position].T
                margin = 3 + (steps[-1] if track.rounding in ("up", "down") else math.isqrt(steps[-1]))
                low[1:] = np.maximum(low - steps - 2, low.min() - margin)[1:]
                high[1:] = np.minimum(high + steps + 2, high.max() + margin)[1:]
        return found

    def _brinks(self, focus: np.ndarray) -> np.ndarray:
        """No move leads back from a brink, and the true total cannot have strayed from it as far as the focus."""
        moves = np.array([worth * layer.extremes for layer, _, worth in self.stages]) / self.cell
        moves = np.stack([np.ceil(moves[:, :, 1]), np.floor(moves[:, :, 0])], axis=2)
        ahead = np.cumsum(np.append(moves, 0 * moves[:1], axis=0)[::-1], axis=0)[::-1]
        margins = [4 + len(self.stages) * (track.rounding not in ("up", "down")) for track in self.tracks]
        focus = np.where(np.isfinite(focus), np.clip(focus / self.cell, self.first[:, None], self.last[:, None]), focus)
        return np.rint(focus) + np.outer(margins, [-1, 1]) - ahead

    def ladder(self, enclosing: bool = False) -> Ladder:
        """With `enclosing`, further taps read a block of bends for each enclosed track."""
        sizes = (self.last - self.first + 1).astype(np.int64)
        tracks = [
            track._replace(points=np.arange(size) + first)
            for track, first, size in zip(self.tracks, self.first, sizes, strict=True)
        ]

        @cache
        def taps(layer: Layer, worth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return _taps(tracks, worth * layer.amounts, sizes, enclosing)

        @cache
        def moves(layer: Layer, worth: float, now: Box, later: Box) -> tuple[Moves, list[np.ndarray]]:
            shifts, share, block = taps(layer, worth)
            width = math.prod(high - low + 1 for low, high in later)
            if len(tracks) < 2:
                offset = shifts[0] if tracks else np.zeros(share.shape, np.int64)
                return Moves(
                    offset, share, block, _NONE, _NONE, now[0][0] - later[0][0] if now else 0, width, _FLAT
                ), []
            offset, base, target, overshoots = _lookups(shifts, now, later)
            return Moves(offset, share, block, base, target, 0, width, _FLAT[:0]), overshoots

        boxes = [tuple(map(tuple, box)) for box in (self.windows - self.first[:, None]).astype(np.int64).tolist()]
        pairs = zip(self.stages, itertools.pairwise(boxes), strict=True)
        by_step, overshoots = zip(*(moves(layer, worth, *pair) for (layer, _, worth), pair in pairs), strict=True)
        brinks = self.brinks - self.first[:, None] if self.focused else None
        return Ladder(self.stages, tracks, by_step, list(map(cache(_cells), boxes)), brinks, overshoots)


def _cells(box: Box) -> np.ndarray:
    if not box:
        return np.zeros((0, 1), np.int64)
    low, high = np.array(box).T
    return np.indices(high - low + 1).reshape(len(box), -1) + low[:, None]


def _taps(
    tracks: Sequence[Track], gains: np.ndarray, sizes: np.ndarray, enclosing: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that each track, kind and tap moves by; each kind's shares of the taps; and the taps' blocks."""
    shifts, share, bends = np.zeros((*gains.shape, 1), np.int64), np.ones((gains.shape[1], 1)), []
    for position, (track, gain, size) in enumerate(zip(tracks, gains, sizes, strict=True)):
        whole, more = track.cells(gain[:, None])
        shifts[position] += np.clip(whole, -size, size).astype(np.int64)
        if track.rounding == "random":
            shifts = np.dstack([shifts, shifts + (np.arange(len(tracks)) == position)[:, None, None]])
            share = np.hstack([share * (1 - more), share * more])
            bends += [more * (1 - more)] * (enclosing and not track.tilt)
    block = np.append(np.zeros(share.shape[1], np.int64), np.arange(1, len(bends) + 1))
    return np.dstack([shifts, *[shifts[:, :, :1]] * len(bends)]), np.hstack([share, *bends]), block


def _lookups(shifts: np.ndarray, now: Box, later: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """With several tracks, a move is an offset into a box with room on every side, which names the target."""
    least, most = shifts.min(axis=(1, 2)), shifts.max(axis=(1, 2))
    (low, high), (floor, ceiling) = np.array(now).T, np.array(later).T
    arrivals = list(map(np.arange, low + least - floor, high + most - floor + 1))
    shape, kept = list(map(len, arrivals)), ceiling - floor + 1
    strides = np.array([math.prod(shape[position + 1 :]) for position in range(len(shape))])
    base = strides @ (_cells(now) - low[:, None])
    target = np.ravel_multi_index(np.ix_(*arrivals), kept, mode="clip").ravel()
    overshoots = [cells - np.clip(cells, 0, size - 1) for cells, size in zip(arrivals, kept, strict=True)]
    offset = np.tensordot(strides, shifts - least[:, None, None], 1)
    return offset, base.astype(np.uint32), target.astype(np.uint32), overshoots


def with_bends(
    values: np.ndarray, shape: np.ndarray, tracks: list[int], shifted: list[int], slopes: np.ndarray
) -> np.ndarray:
    """The values, then for each track a block of how sharply they bend down nearby.

    Shifting a grid by the share f of a cell cuts off at most `f (1 - f)` times that bend, which is added back.
    """
    cube, blocks = values.reshape(len(values), *shape), [values]
    for track in tracks:
        along = cube.swapaxes(0, track + 1)
        slope = np.empty_like(along, shape=(len(along) + 1, *along.shape[1:]))
        slope[0], slope[-1] = slopes[track]
        np.subtract(along[1:], along[:-1], out=slope[1:-1])
        bend = np.maximum(slope[:-1] - slope[1:], 0).swapaxes(0, track + 1)
        for axis in shifted:
            view = bend.swapaxes(0, axis + 1)
            for _ in range(1 if axis == track else 2):
                view[:-1] = np.maximum(view[:-1], view[1:])
            if axis != track:
                view[1:] = np.maximum(view[:-1], view[1:])
        blocks.append(bend.reshape(values.shape))
    return np.hstack(blocks)
