"""The modes of every step: either just the totals that can be reached, or an even grid of them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning.constrained.kernels import Moves
from riskmdp.planning.constrained.stages import Layer, Stage
from riskmdp.policies.totals import Track

_NONE = np.zeros(0, np.uint32)
# A mode must be a whole float, with room for the plans of a mixture.
_MOST_MODES = 2**47


@dataclass(frozen=True, eq=False)
class Ladder:
    stages: Sequence[Stage]
    tracks: Sequence[Track]
    moves: Sequence[Moves]
    """By step."""
    positions: Sequence[np.ndarray]
    """Before each step and after the last: by track and mode, an index into the track's points."""

    @cached_property
    def widths(self) -> list[int]:
        return [positions.shape[1] for positions in self.positions]

    @cached_property
    def totals(self) -> list[np.ndarray]:
        return [track.points * track.cell for track in self.tracks]

    @cached_property
    def random(self) -> list[int]:
        return [position for position, track in enumerate(self.tracks) if track.rounding == "random"]

    @cached_property
    def enclosed(self) -> list[int]:
        """Interpolation can understate values along these tracks. Along a tilted one they are convex, so it cannot."""
        return [position for position in self.random if not self.tracks[position].tilt]

    def decided(self, payoff: np.ndarray) -> list[int]:
        """By step, how many of the lowest modes can only end where the payoff is a straight line. One exact track."""
        if len(payoff) < 3:
            return [0] * len(self.stages)
        slopes = np.diff(payoff)
        straight = int(np.argmax(np.append(np.abs(slopes - slopes[0]) > 1e-13 * abs(slopes[0]), True)))
        lows, tops = np.array([positions[0, [0, -1]] for positions in self.positions]).T
        rises = np.cumsum([max(moves.offset.max(), 0) for moves in reversed(self.moves)])[::-1]
        return np.maximum(min(straight, tops.min()) - rises - lows[:-1], 0).tolist()

    def shape(self, step: int) -> np.ndarray:
        """Of a step's modes, on an even grid."""
        return self.positions[step][:, -1] - self.positions[step][:, 0] + 1


def reachable(process: Process, stages: Sequence[Stage], tracks: Sequence[Track], quota: float) -> Ladder | None:
    """Every total that can be reached, or None if a sweep would visit more than `quota` outcomes and modes."""
    state, mode = process.start, np.zeros(len(process.start), np.int64)
    totals, work = [np.zeros((len(tracks), 1))], 0
    moves: list[Moves] = []
    for layer, first_row, worth in stages:
        links, width, kinds = layer.links, totals[-1].shape[1], layer.amounts.shape[1]
        outcomes_of = links.first_outcome[first_row]
        work += (latest := width * max(outcomes_of[-1] - outcomes_of[0], 4 * kinds))
        growing = len(moves) > 0 and width > totals[-2].shape[1]
        if work + growing * latest * (len(stages) - len(moves) - 1) > quota:
            return None
        gains = np.stack(
            [track.cells(worth * amounts)[0] for track, amounts in zip(tracks, layer.amounts, strict=True)]
        )
        following = (gains[:, :, None] + totals[-1][:, None, :]).reshape(len(tracks), -1)
        which, outcome = ragged.members(outcomes_of, state)
        entry = links.kind[outcome] * width + mode[which]
        reached = np.flatnonzero(np.bincount(entry)) if len(entry) else np.zeros(1, np.int64)
        values = [np.unique(total[reached]) for total in following]
        if math.prod(shape := [len(each) for each in values]) > _MOST_MODES:
            return None
        code = np.asarray(np.ravel_multi_index(tuple(map(np.searchsorted, values, following)), shape, mode="clip"))
        codes, first = np.unique(code[reached], return_index=True)
        target = np.minimum(np.searchsorted(codes, code), len(codes) - 1).astype(np.uint32)
        offset, base = width * np.arange(kinds)[:, None], np.arange(width, dtype=np.uint32)
        moves.append(Moves(offset, np.ones((kinds, 1)), np.zeros(1, np.int64), base, target, 0, len(codes)))
        totals.append(following[:, reached[first]])
        going = links.successor[outcome] < process.size
        pairs = links.successor[outcome[going]].astype(np.int64) * len(codes) + target[entry[going]]
        state, mode = np.divmod(np.unique(pairs if len(moves) < len(stages) else pairs[:0]), len(codes))
    every = np.concatenate(totals, axis=1)
    tracks = [track._replace(points=np.unique(total)) for track, total in zip(tracks, every, strict=True)]
    if math.prod(len(track.points) for track in tracks) > _MOST_MODES:
        return None
    positions = [
        np.stack([track.points.searchsorted(at) for track, at in zip(tracks, now, strict=True)]) for now in totals
    ]
    return Ladder(stages, tracks, moves, positions)


def windows(ranges: np.ndarray, tracks: Sequence[Track], exact: Sequence[bool]) -> np.ndarray:
    """By step and track, the first and last cell of an even grid, as floats."""
    found = np.rint(ranges / np.array([track.cell for track in tracks]).reshape(-1, 1))
    steps = np.arange(len(ranges))
    for position, track in enumerate(tracks):
        if not exact[position]:
            # Rounding moves a total by up to a cell a step, but if it is unbiased, seldom so far.
            low, high = found[:, position].T
            margin = 3 + (steps[-1] if track.rounding in ("up", "down") else math.isqrt(steps[-1]))
            low[1:] = np.maximum(low - steps - 2, low.min() - margin)[1:]
            high[1:] = np.minimum(high + steps + 2, high.max() + margin)[1:]
    return found


def even(stages: Sequence[Stage], tracks: Sequence[Track], cells: np.ndarray, enclosing: bool = False) -> Ladder:
    """Every cell within the windows. With `enclosing`, further taps read a block of bends for each enclosed track."""
    origin = cells[:, :, 0].min(axis=0).astype(np.int64)
    boxes = cells.astype(np.int64) - origin[:, None]
    sizes = boxes[:, :, 1].max(axis=0) + 1
    tracks = [
        track._replace(points=np.arange(size, dtype=float) + first)
        for track, first, size in zip(tracks, origin, sizes, strict=True)
    ]
    # With several tracks, a shift is an offset into a box with room on every side.
    largest = np.max([np.abs(layer.amounts).max(axis=1, initial=0) for layer in {s.layer for s in stages}], axis=0)
    room = np.minimum(largest / [track.cell for track in tracks] + 2, sizes).astype(np.int64)
    padded = sizes + 2 * room
    strides = np.array([math.prod(padded[position + 1 :]) for position in range(len(tracks))], np.int64)

    @cache
    def taps(layer: Layer, worth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _taps(tracks, worth * layer.amounts, room, strides, enclosing)

    @cache
    def grid(box: tuple[tuple[int, int], ...]) -> np.ndarray:
        if not box:
            return np.zeros((0, 1), np.int64)
        low, high = np.array(box).T
        return np.indices(high - low + 1).reshape(len(box), -1) + low[:, None]

    @cache
    def base(box: tuple[tuple[int, int], ...]) -> np.ndarray:
        return (strides @ (grid(box) + room[:, None])).astype(np.uint32)

    @cache
    def target(box: tuple[tuple[int, int], ...]) -> np.ndarray:
        within = [np.arange(size) - extra - low for size, extra, (low, _) in zip(padded, room, box, strict=True)]
        shape = [high - low + 1 for low, high in box]
        return np.ravel_multi_index(np.ix_(*within), shape, mode="clip").ravel().astype(np.uint32)

    keys = [tuple(map(tuple, box)) for box in boxes.tolist()]
    moves = []
    for (layer, _, worth), (now, later) in zip(stages, itertools.pairwise(keys), strict=True):
        drift = now[0][0] - later[0][0] if len(tracks) == 1 else 0
        bases, targets = (base(now), target(later)) if len(tracks) > 1 else (_NONE, _NONE)
        moves.append(Moves(*taps(layer, worth), bases, targets, drift, grid(later).shape[1]))
    return Ladder(stages, tracks, moves, [grid(key) for key in keys])


def _taps(
    tracks: Sequence[Track], gains: np.ndarray, room: np.ndarray, strides: np.ndarray, enclosing: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offset, share, bends = np.zeros((gains.shape[1], 1), np.int64), np.ones((gains.shape[1], 1)), []
    for track, gain, extra, stride in zip(tracks, gains, room, strides, strict=True):
        whole, more = track.cells(gain[:, None])
        offset = offset + stride * np.clip(whole, -extra, extra - 1).astype(np.int64)
        if track.rounding == "random":
            offset, share = np.hstack([offset, offset + stride]), np.hstack([share * (1 - more), share * more])
            bends += [more * (1 - more)] * (enclosing and not track.tilt)
    block = np.append(np.zeros(offset.shape[1], np.int64), np.arange(1, len(bends) + 1))
    return np.hstack([offset, *[offset[:, :1]] * len(bends)]), np.hstack([share, *bends]), block
