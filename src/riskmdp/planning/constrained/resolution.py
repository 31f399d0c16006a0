"""Choosing how totals are kept: exactly where that is affordable, and otherwise on a grid of some fineness."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.var import VaR
from riskmdp.planning.constrained import ladders, lattices
from riskmdp.planning.constrained.augmented import Augmented
from riskmdp.planning.constrained.columns import ANYWHERE, Model
from riskmdp.planning.constrained.criteria import Criterion
from riskmdp.planning.constrained.grids import Grid
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.policies.totals import Track
from riskmdp.runtime import memory

_MOST_LISTED, _MOST_MODES, _MOST_CELLS = 4e7, 4e5, 4e6


class Fineness(NamedTuple):
    cells: tuple[int, ...]
    """Across the range of each total."""
    negligible: float
    """With no horizon, the share of a typical gain below which the rest of an episode is not planned."""
    focus: tuple[tuple[float, float], ...] = ()
    """By criterion, the thresholds or limits that are still in question. If it is empty, all are."""

    @classmethod
    def first(cls, tracks: int) -> "Fineness":
        return cls(({1: 256, 2: 32}.get(tracks, 12),) * tracks, 1e-3)

    def finer(self, excess: float, model: Model, refined: Sequence[bool], harmless: float) -> list["Fineness"]:
        """What should make the model's gap `excess` times smaller, then cheaper things.

        A `harmless` share of a typical gain is far inside the tolerance.
        """
        excess = max(excess, 1.0)
        if not model.rounds:
            return [self._replace(negligible=max(self.negligible / min(4 * excess, 1e4), 1e-14))]
        growth = min(max(1.5 * excess**0.8, 2), 8 if sum(refined) == 1 else 3)
        return [
            self._replace(
                cells=tuple(round(cells * each**grows) for cells, grows in zip(self.cells, refined, strict=True)),
                negligible=min(max(self.negligible / min(max(excess, each), 2 * each), harmless), self.negligible / 2),
            )
            for each in dict.fromkeys((growth, math.sqrt(2 * growth), 2))
        ]


class Resolution:
    """Nothing large is made until a model is asked for. Up to `spare_work` a sweep is spent on being exact."""

    def __init__(self, unrolling: Unrolling, fineness: Fineness, spare_work: float, coins: bool = True) -> None:
        self.unrolling, self.spare_work, self.coins = unrolling, spare_work, coins
        self.focus = fineness.focus or (ANYWHERE,) * len(unrolling.criteria)
        steps = unrolling.steps(fineness.negligible)
        self.endless = steps != unrolling.length
        self.stages = unrolling.stages(steps, hopeful=False)
        self.hopeful = unrolling.stages(steps, hopeful=True) if self.endless else self.stages
        self.ranges = unrolling.ranges(self.stages)
        spacings = unrolling.spacings
        if None not in spacings:
            self._lay_out(spacings, fineness.cells)
        if None in spacings or self.work > spare_work:
            widest = np.ptp(self.ranges, axis=(0, 2)) / (2 * np.array(fineness.cells))
            kept = [
                spacing if (spacing or 0) >= least else None for spacing, least in zip(spacings, widest, strict=True)
            ]
            self._lay_out(kept, fineness.cells)

    def _lay_out(self, spacings: Sequence[float | None], cells: Sequence[int]) -> None:
        """Each total is on its own lattice, or else rounded."""
        unrolling, spans = self.unrolling, np.ptp(self.ranges, axis=(0, 2))
        self.on_lattice = [spacing is not None for spacing in spacings]
        self.tracks: list[Track] = []
        self.drifting: list[bool] = []
        self.bent = np.tile(ANYWHERE, (len(spacings), 1))
        for position, (spacing, span) in enumerate(zip(spacings, spans, strict=True)):
            indices = [index for index, at in enumerate(unrolling.track_of) if at == position]
            users = [unrolling.criteria[index] for index in indices]
            aversions = {each.aversion for each in users}
            aversion = aversions.pop() if len(aversions) == 1 else 0.0
            cell = spacing or _aligned(float(span or users[0].typical) / cells[position], users[-1].limit)
            smooth = not spacing and all(each.smooth(cell) for each in users)
            rounding = "nearest" if spacing or (smooth and not self.coins) else "random" if smooth else "down"
            tilt = aversion * cell if smooth else 0.0
            self.tracks.append(Track(users[0].signal, users[0].sign, cell, rounding, np.zeros(0), tilt))
            self.drifting.append(smooth)
            if not spacing and _straight_outside(users, smooth):
                ends = [self.focus[index] for index in indices]
                self.bent[position] = np.min(ends), np.max(ends)
        self.grid = Grid(self.stages, self.tracks, self.ranges, self.on_lattice, self.bent)
        self.widths = self.grid.widths
        self.work = float(self.widths[:-1].sum()) * unrolling.process.outcomes_per_step * 2 ** sum(self.drifting)

    @property
    def coarse(self) -> bool:
        """Whether a typical gain is lost within a cell, as beside one huge penalty."""
        typical = [self.unrolling.criteria[first].typical for first in self.unrolling.tracked]
        return any(track.cell > size for track, size in zip(self.tracks, typical, strict=True))

    def listed(self) -> Augmented | None:
        """The model on just the totals that can be reached, if that is the better one."""
        unrolling, process, lattice = self.unrolling, self.unrolling.process, all(self.on_lattice)
        if not self.tracks or (lattice and self.work <= self.spare_work / 20):
            return None
        if lattice and len(self.tracks) == 1 and self.widths.max() <= 4 * len(self.stages):
            return None
        tracks = [
            track._replace(cell=spacing or lattices.quantum(amounts), rounding="nearest")
            for track, spacing, amounts in zip(self.tracks, unrolling.spacings, unrolling.layer.amounts, strict=True)
        ]
        quota = min(self.work / 4 if lattice else max(self.work, self.spare_work), _MOST_LISTED)
        played = bounding = ladders.reachable(process, self.stages, tracks, quota)
        if played and self.endless:
            bounding = ladders.reachable(process, self.hopeful, tracks, quota)
        return (
            Augmented(unrolling, played, bounding, [False] * len(tracks), self.focus) if played and bounding else None
        )

    def gridded(self, bounded: bool = True, most_work: float = math.inf) -> Augmented:
        """The model on the grid. Unless it is `bounded`, its bounds are only estimates."""
        unrolling, grid = self.unrolling, self.grid
        size, count, widest, cells = unrolling.process.size, len(self.tracks), grid.widths.max(), grid.last - grid.first
        work, remedy = f"Planning over {widest:,.0f} running totals", "Shorten the horizon, or limit fewer signals."
        too_many = (
            widest > _MOST_MODES * min(count, 3) or cells.sum() > _MOST_CELLS or self.widths.sum() > 8 * _MOST_CELLS
        )
        if most_work < math.inf and (self.work > most_work or too_many):
            raise TooLarge(f"{work} is past the limit on work. {remedy}")
        lookups = (16 * count + 8 * 2**count * (count > 1)) * np.unique(self.widths).sum()
        memory.require((4 * size + 80) * self.widths.sum() + 80 * (size + 1) * widest + lookups, work, remedy)
        played = bounding = grid.ladder()
        highest: list[float | None] = []
        if bounded and (self.endless or not all(self.on_lattice)):
            for_us = [
                track._replace(rounding="nearest" if whole else "random" if drifts else "up")
                for track, whole, drifts in zip(self.tracks, self.on_lattice, self.drifting, strict=True)
            ]
            ranges, bent, highest = unrolling.ranges(self.hopeful), self.bent.copy(), [None] * count
            for index, track in self._sliding():
                cell, reached = self.tracks[track].cell, (ranges[:, track].min(), ranges[:, track].max())
                low, high = np.clip(self.focus[index], *reached) / cell
                highest[track] = math.ceil(high) * cell
                ranges[:, track, 1] += (math.ceil(high) - math.floor(low)) * cell
                bent[track] = highest[track] if unrolling.criteria[index].kinked else ANYWHERE
            bounding = Grid(self.hopeful, for_us, ranges, self.on_lattice, bent).ladder(enclosing=True)
        return Augmented(unrolling, played, bounding, self.drifting, self.focus, not all(self.on_lattice), highest)

    def _sliding(self) -> list[tuple[int, int]]:
        """Each criterion with a threshold and its track, if every one's can be searched by its opening total."""
        track_of, found = self.unrolling.track_of, []
        for index, (criterion, track) in enumerate(zip(self.unrolling.criteria, track_of, strict=True)):
            if criterion.has_threshold and track is not None:
                if track_of.count(track) > 1 or not (self.drifting[track] or criterion.kinked):
                    return []
                found.append((index, track))
        return found


def _straight_outside(users: Sequence[Criterion], drifting: bool) -> bool:
    """Whether a total far from every threshold matters not at all, or by a mean that the drift keeps."""
    return all(each.kinked if drifting else isinstance(each.measure, VaR) for each in users)


def _aligned(cell: float, limit: float) -> float:
    """A cell of about this size that makes the limit a point of the grid, since totals gather there."""
    return abs(limit) / round(abs(limit) / cell) if cell < abs(limit) < 1e9 * cell else cell
