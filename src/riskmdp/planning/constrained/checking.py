"""Bounds on the return of a policy that keeps a rounded total, whose modes are too many for a curve each.

Histories are carried forward in groups, each with the mean and variance of its true total. By Jensen's inequality
the means understate any shortfall, and by Scarf's the variances bound it. Groups are split until the two agree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskmdp.model import ragged
from riskmdp.planning import product
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.curves import Curve
from riskmdp.policies.binding import Binding
from riskmdp.policies.totals import Totals
from riskmdp.runtime import memory, progress

_MANY_TOTALS, _MOST_GROUPS, _MOST_PASSES = 500, 1_000_000, 5


def serves(binding: Binding) -> bool:
    kept = binding.policy.memory
    if not isinstance(kept, Totals) or binding.mdp.process.undiscounted:
        return False
    return any(
        track.rounding != "nearest" or (binding.policy.settles and len(track.points) > _MANY_TOTALS)
        for track in kept.tracks
    )


class Groups(NamedTuple):
    chance: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def merged(self, group: np.ndarray) -> "Groups":
        chance = np.bincount(group, self.chance)
        mean = np.bincount(group, self.chance * self.mean) / chance
        return Groups(
            chance, mean, np.bincount(group, self.chance * (self.variance + (self.mean - mean[group]) ** 2)) / chance
        )

    def take(self, chosen: np.ndarray) -> "Groups":
        return Groups._make(column[chosen] for column in self)

    def most_shortfall(self, threshold: float) -> float:
        below = threshold - self.mean
        return float(self.chance @ (below + np.sqrt(below**2 + self.variance))) / 2


class Pass(NamedTuple):
    """The groups by rising mean, how far the rest of an endless episode may move them, and the most there were."""

    groups: Groups
    blur: float
    widest: int


def _followed(binding: Binding, negligible: float, width: float) -> Pass:
    """A group shares its mode and state, and a cell of this width for its total."""
    process, (least, most) = binding.mdp.process, binding.mdp.process.return_range
    steps = process.horizon or process.steps_until(negligible)
    pairs, chance = product.opening(binding)
    live, at, ended, widest = Groups(chance, 0 * chance, 0 * chance), np.arange(len(pairs)), [], 0
    for step in range(steps):
        memory.require(400 * len(at) * process.longest_row, "Following this policy's memory", "Use simulate instead.")
        moves, worth = product.moves(binding, pairs, step), process.discount**step
        which, move = ragged.members(np.searchsorted(moves.which, np.arange(len(pairs) + 1)), at)
        chance = live.chance[which] * moves.probability[move]
        which, move, chance = which[chance > 0], move[chance > 0], chance[chance > 0]
        live = Groups(chance, live.mean[which] + worth * moves.reward[move], live.variance[which])
        pairs, arrival = np.unique(np.append(product.END, moves.pair), return_inverse=True)
        at = arrival[1:][move]
        # Once the episode is over or the policy has forgotten its total, only the cells keep groups apart.
        remembered = (at > 0) & (step + 1 < (binding.policy.horizon or math.inf))
        cell = (live.mean - live.mean.min()) / np.where(remembered, width, min(width, 4 * negligible))
        cell = np.minimum(cell, 2**36).astype(np.int64)
        keys, group = np.unique(at << 37 | cell, return_inverse=True)
        live, at, pairs = live.merged(group), (keys >> 37) - 1, pairs[1:]
        ended.append(live.take(at < 0))
        live, at, widest = live.take(at >= 0), at[at >= 0], max(widest, len(at))
        progress.report("Following the policy", step / steps)
        if not len(at):
            break
    rest = process.discount**steps * bool(len(at))
    groups = Groups._make(
        map(np.concatenate, zip(*ended, live._replace(mean=live.mean + rest * (least + most) / 2), strict=True))
    )
    rounding = 1e-13 * steps * float(groups.chance @ np.abs(groups.mean))
    return Pass(groups.take(np.argsort(groups.mean)), rest * (most - least) / 2 + rounding, widest)


def _passes(binding: Binding, negligible: float) -> Iterator[Pass]:
    width = math.inf
    for _ in range(_MOST_PASSES):
        yield (found := _followed(binding, negligible, width))
        # The first split makes about 30 groups of each, and each later one two.
        if found.widest * (30 if width == math.inf else 2) > _MOST_GROUPS:
            return
        width = min(math.sqrt(found.groups.chance @ found.groups.variance), width) / 2 or negligible


def cvar(binding: Binding, tail: float, wanted: Tolerance) -> tuple[float, float]:
    """Bounds on the CVaR of the return, for a tail above 0."""
    from scipy.optimize import minimize_scalar

    low, high = -math.inf, math.inf
    for groups, blur, _ in _passes(binding, wanted.allowed(0, 0) / 4 or 1e-300):
        worth = Curve.of(groups.mean, groups.chance).cvar_by_knot(tail)
        edge, spread = float(groups.mean[np.argmax(worth)]), math.sqrt(groups.chance @ groups.variance) + blur

        def lost(offset: float, groups: Groups = groups, edge: float = edge, spread: float = spread) -> float:
            return groups.most_shortfall(edge + offset * spread) / tail - edge - offset * spread

        low = max(low, -min(lost(0), minimize_scalar(lost, bounds=(-8, 8), method="bounded").fun) - blur)
        high = min(high, float(worth.max()) + blur)
        if wanted.met(low, high):
            break
    return float(low), high


def atoms(binding: Binding, wanted: Tolerance) -> tuple[np.ndarray, np.ndarray, float]:
    """Outcomes and chances, and how far any expected shortfall may be from theirs."""
    for groups, blur, _ in _passes(binding, wanted.allowed(0, 0) / 4 or 1e-300):
        chances, outcomes = ragged.pooled(groups.chance, groups.mean)
        quantiles = outcomes[np.minimum(np.cumsum(chances).searchsorted(np.linspace(0, 1, 200)), len(outcomes) - 1)]
        probes = np.union1d(quantiles, np.linspace(outcomes[0], outcomes[-1], 200))
        probes = outcomes if len(outcomes) <= len(probes) else probes
        # Scarf's bound is convex, so it is below its chords.
        most = np.interp(outcomes, probes, [groups.most_shortfall(probe) for probe in probes])
        error, mean = float((most - Curve.of(outcomes, chances).height).max()) + blur, float(outcomes @ chances)
        if wanted.met(mean, mean + error):
            break
    return outcomes, chances, error
