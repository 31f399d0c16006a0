"""A ladder holds the modes of every step. The simplest has just the totals that can be reached."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning.constrained.kernels import Moves
from riskmdp.planning.constrained.stages import Stage
from riskmdp.policies.totals import Track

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
    brinks: np.ndarray | None = None
    """By step and track, the two such indices from which on a total is sure to end below or above its focus."""
    overshoots: Sequence[list[np.ndarray]] = ()
    """By step and track, how many cells past the next step's modes each target would have been."""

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

    @cached_property
    def endings(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of all steps end to end, and for each -1 or 1 if it is at the lower or upper brink."""
        positions = np.concatenate(self.positions, axis=1)
        if self.brinks is None:
            return positions, np.zeros(positions.shape, np.int8)
        low, high = (np.repeat(brink, self.widths, axis=1) for brink in self.brinks.T)
        return positions, (positions >= high).astype(np.int8) - (positions <= low)

    def by_step(self, table: np.ndarray) -> list[np.ndarray]:
        """A flat table, as one of states x modes for each step."""
        size, end, parts = len(self.stages[0].first_row) - 1, 0, []
        for width in self.widths[:-1]:
            parts.append(table[end : (end := end + size * width)].reshape(size, width))
        return parts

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

    def slopes(self, payoffs: Sequence[np.ndarray]) -> np.ndarray:
        """By track, those of its payoff below and above the focus, where it is a straight line."""
        slopes = np.zeros((len(payoffs), 2))
        for track, (low, high) in enumerate(() if self.brinks is None else self.brinks[-1]):
            payoff, top = payoffs[track], len(payoffs[track]) - 1
            if low > 0:
                slopes[track, 0] = (payoff[min(int(low), top)] - payoff[0]) / min(low, top)
            if high < top:
                slopes[track, 1] = (payoff[top] - payoff[max(int(high), 0)]) / (top - max(high, 0))
        return slopes

    def sloping(self, step: int, slopes: np.ndarray) -> Moves:
        """A step's moves, where values go on past the next step's modes at these slopes."""
        if len(slopes) == 1:
            return self.moves[step]._replace(beyond=slopes[0])
        past = [np.where(cells < 0, *pair) * cells for cells, pair in zip(self.overshoots[step], slopes, strict=True)]
        return self.moves[step]._replace(beyond=reduce(np.add.outer, past).ravel())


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
        moves.append(
            Moves(offset, np.ones((kinds, 1)), np.zeros(1, np.int64), base, target, 0, len(codes), np.zeros(0))
        )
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
