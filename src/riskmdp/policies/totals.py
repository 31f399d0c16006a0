"""Memory of running totals, and of which of several plans was drawn at the start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmdp.model import ragged
from riskmdp.policies.modes import Draws, Modes, Seen
from riskmdp.policies.stepping import Decisions


class Track(NamedTuple):
    """How the total of one signal, times `sign`, is kept: in whole cells."""

    signal: str
    sign: float
    cell: float
    rounding: str
    """What becomes of each step's signal: "nearest", "down", "up", or "random" between its two neighbours."""
    points: np.ndarray
    """The totals that can be held, in cells and rising. Any other becomes the nearest of these."""
    tilt: float = 0.0
    """Random rounding keeps the mean of the cells or, with a tilt, the mean of `exp(-tilt * cells)`."""

    def cells(self, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed gains as whole cells, and the chance of one cell more."""
        exact = gains / self.cell
        whole = np.rint(exact)
        if self.rounding == "nearest":
            return whole, np.zeros_like(whole)
        exact = np.where(np.abs(exact - whole) <= 1e-13 * np.abs(exact), whole, exact)
        whole = np.ceil(exact) if self.rounding == "up" else np.floor(exact)
        share = (exact - whole) * (self.rounding == "random")
        return whole, np.expm1(-self.tilt * share) / math.expm1(-self.tilt) if self.tilt else share

    def nearest(self, totals: np.ndarray) -> np.ndarray:
        points = self.points
        above = np.minimum(np.searchsorted(points, totals), len(points) - 1)
        below = np.maximum(above - 1, 0)
        return np.where(totals - points[below] < points[above] - totals, below, above)


@dataclass(frozen=True, eq=False)
class Totals(Modes):
    """A mode is the flat index of (plan, a point of each track). The first six fields are the tracks'."""

    signals: tuple[str, ...]
    signs: tuple[float, ...]
    cells: tuple[float, ...]
    roundings: tuple[str, ...]
    points: tuple[np.ndarray, ...]
    tilts: tuple[float, ...]
    worth: np.ndarray
    """The discount of each step. After these steps the totals are forgotten."""
    chances: np.ndarray
    """Of each plan."""
    windows: np.ndarray | None = None
    """After each step and by track, the first and last point that it tells apart. A total beyond is held there."""

    @classmethod
    def of(cls, tracks: Sequence[Track], worth: Any, chances: Any = (1.0,), windows: Any = ()) -> "Totals":
        by_field: list[Any] = [tuple(track[field] for track in tracks) for field in range(len(Track._fields))]
        by_field += [np.asarray(worth, float), np.asarray(chances, float), np.array(windows) if len(windows) else None]
        return cls(*by_field)

    @cached_property
    def tracks(self) -> list[Track]:
        return list(map(Track, self.signals, self.signs, self.cells, self.roundings, self.points, self.tilts))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.chances), *map(len, self.points))

    @property
    def watched(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.signals))

    @cached_property
    def _opening(self) -> np.ndarray:
        zeros = [track.nearest(np.zeros(1)) for track in self.tracks]
        return np.ravel_multi_index((np.arange(len(self.chances)), *zeros), self.shape)

    def begin(self, state: np.ndarray) -> Draws:
        which, plan = np.divmod(np.arange(len(state) * len(self.chances)), len(self.chances))
        return Draws(which, self._opening[plan], self.chances[plan])

    def after(self, seen: Seen) -> Draws:
        if not self.tracks:
            return Draws.certain(seen.mode)
        counted = seen.step < len(self.worth)
        step = np.minimum(seen.step, len(self.worth) - 1)
        worth = self.worth[step] * counted
        plan, *held = np.unravel_index(seen.mode, self.shape)
        which, mode, probability = Draws.certain(plan)
        for position, (track, point) in enumerate(zip(self.tracks, held, strict=True)):
            whole, share = track.cells(worth * (track.sign * np.asarray(seen.signals[track.signal], float)))
            total = (track.points[point] + whole)[which]
            if share.any():
                chance = np.column_stack([1 - share[which], share[which]])
                before, more = np.nonzero(chance)
                which, mode, total = which[before], mode[before], total[before] + more
                probability = probability[before] * chance[before, more]
            nearest = track.nearest(total)
            if self.windows is not None:
                nearest = np.clip(nearest, *self.windows[step[which], position].T)
            mode = mode * len(track.points) + nearest
        return Draws(which, mode * counted[which], probability)

    def meaning(self, mode: np.ndarray) -> dict[str, np.ndarray]:
        plan, *held = np.unravel_index(np.minimum(mode, math.prod(self.shape) - 1), self.shape)
        columns = {"plan": plan} if len(self.chances) > 1 else {}
        for track, point in zip(self.tracks, held, strict=True):
            columns[f"{track.signal}_so_far"] = track.sign * track.cell * track.points[point] + 0.0
        return columns


class Pieces(NamedTuple):
    """The runs of equal entries in a table of (node, mode): how many each node has, and their modes and entries."""

    counts: np.ndarray
    mode: np.ndarray
    entry: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, modes: np.ndarray) -> "Pieces":
        begins = np.ones(table.shape, bool)
        begins[:, 1:] = table[:, 1:] != table[:, :-1]
        node, column = np.nonzero(begins)
        return cls(np.bincount(node), modes[column], table[node, column])


def decisions(parts: Sequence[Pieces]) -> Decisions:
    """From pieces whose entries are actions, for one run of nodes after another."""
    counts, mode, action = map(np.concatenate, zip(*parts, strict=True))
    first_piece, edge = ragged.offsets(counts), mode.astype(float)
    edge[first_piece[:-1]] = -np.inf
    return Decisions.of(action, first_piece=first_piece, edge=edge)


def pieces(actions: np.ndarray) -> Decisions:
    """From a table of the action at each node and mode."""
    return decisions([Pieces.of(actions, np.arange(actions.shape[1]))])
