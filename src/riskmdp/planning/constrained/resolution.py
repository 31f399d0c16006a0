"""Choosing how totals are kept: exactly where that is affordable, and otherwise on a grid of some fineness."""

from collections.abc import Sequence

import numpy as np

from riskmdp.planning.constrained import ladders, lattices
from riskmdp.planning.constrained.augmented import Augmented
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.policies.totals import Track
from riskmdp.runtime import memory

_MOST_LISTED = 4e7


class Resolution:
    """About `cells` cells across each total's range. Nothing large is made until `model` is called."""

    def __init__(
        self, unrolling: Unrolling, cells: int, negligible: float, spare_work: float, coins: bool = True
    ) -> None:
        self.unrolling, self.spare_work = unrolling, spare_work
        steps = unrolling.steps(negligible)
        self.endless = steps != unrolling.length
        self.stages = unrolling.stages(steps, hopeful=False)
        self.hopeful = unrolling.stages(steps, hopeful=True) if self.endless else self.stages
        self.ranges = unrolling.ranges(self.stages)
        spans = np.ptp(self.ranges, axis=(0, 2))
        self.on_lattice = [spacing is not None for spacing in unrolling.spacings]
        self._lay_out([spacing or 1.0 for spacing in unrolling.spacings], coins)
        if not all(self.on_lattice) or self.work > spare_work:
            self.on_lattice = [
                bool(unit and span <= 2 * cells * unit) for unit, span in zip(unrolling.spacings, spans, strict=True)
            ]
            sizes = [
                unit if unit and whole else (span or unrolling.criteria[first].typical) / cells
                for unit, whole, span, first in zip(
                    unrolling.spacings, self.on_lattice, spans, unrolling.tracked, strict=True
                )
            ]
            self._lay_out(sizes, coins)

    def _lay_out(self, sizes: Sequence[float], coins: bool) -> None:
        unrolling, self.tracks, self.drifting = self.unrolling, list[Track](), list[bool]()
        for position, (first, cell, whole) in enumerate(zip(unrolling.tracked, sizes, self.on_lattice, strict=True)):
            users = [
                each for each, track in zip(unrolling.criteria, unrolling.track_of, strict=True) if track == position
            ]
            smooth = all(each.smooth(cell) for each in users)
            rounding = "nearest" if whole or (smooth and not coins) else "random" if smooth else "down"
            self.tracks.append(
                Track(users[0].signal, unrolling.criteria[first].sign, float(cell), rounding, np.zeros(0))
            )
            self.drifting.append(smooth and not whole)
        self.windows = ladders.windows(self.ranges, self.tracks, self.on_lattice)
        with np.errstate(over="ignore"):
            self.widths = np.prod(np.diff(self.windows, axis=2)[:, :, 0] + 1, axis=1)
            self.work = float(self.widths[:-1].sum()) * unrolling.process.outcomes_per_step * 2 ** sum(self.drifting)

    def listed(self) -> Augmented | None:
        """The model on just the totals that can be reached, if that is the better one."""
        unrolling, lattice = self.unrolling, all(self.on_lattice)
        if lattice and (len(self.tracks) <= 1 or self.work <= self.spare_work / 100):
            return None
        tracks = [
            track._replace(cell=unit or lattices.quantum(amounts), rounding="nearest")
            for track, unit, amounts in zip(self.tracks, unrolling.spacings, unrolling.layer.amounts, strict=True)
        ]
        quota = min(self.work / 2 if lattice else max(self.work, self.spare_work), _MOST_LISTED)
        played = ladders.reachable(unrolling.process, self.stages, tracks, quota)
        bounding = played and (
            ladders.reachable(unrolling.process, self.hopeful, tracks, quota) if self.endless else played
        )
        return Augmented(unrolling, played, bounding, [False] * len(tracks)) if played and bounding else None

    def gridded(self, bounded: bool = True) -> Augmented:
        """The model on the grid. Unless it is `bounded`, its bounds are only estimates."""
        unrolling, size, tracks = self.unrolling, self.unrolling.process.size, len(self.tracks)
        lookups = (16 * tracks + 4 * 2**tracks * (tracks > 1)) * len(np.unique(self.widths)) * self.widths.max()
        need = 4 * size * self.widths.sum() + 80 * (size + 1) * self.widths.max() + 2 * lookups + 80 * self.widths.sum()
        remedy = "Allow a larger tolerance, shorten the horizon, or limit fewer signals."
        memory.require(need, f"Planning over {self.widths.max():,.0f} running totals", remedy)
        played = bounding = ladders.even(self.stages, self.tracks, self.windows)
        if bounded and (self.endless or not all(self.on_lattice)):
            tracks_for_us = [
                track._replace(rounding="nearest" if whole else "random" if drifts else "up")
                for track, whole, drifts in zip(self.tracks, self.on_lattice, self.drifting, strict=True)
            ]
            windows = ladders.windows(unrolling.ranges(self.hopeful), tracks_for_us, self.on_lattice)
            bounding = ladders.even(self.hopeful, tracks_for_us, windows, enclosing=True)
        return Augmented(unrolling, played, bounding, self.drifting)
