"""Bounds on the return of a policy that keeps a rounded total, whose modes are too many for a curve each.

Histories are carried forward in groups, each with the mean and variance of its true total. By Jensen's inequality
the means understate any shortfall, and by Scarf's the variances bound it. Groups are split until the two agree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.measures.var import TIE, VaR
from riskmdp.model import ragged
from riskmdp.planning import product
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.curves import Curve
from riskmdp.policies.binding import Binding
from riskmdp.policies.totals import Totals
from riskmdp.runtime import memory, progress

_MANY_TOTALS, _MOST_GROUPS, _MOST_PASSES = 500, 1_000_000, 8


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
    depth: np.ndarray
    """How far below its mean a total can be."""

    def merged(self, group: np.ndarray) -> "Groups":
        chance = np.bincount(group, self.chance)
        mean, depth = np.bincount(group, self.chance * self.mean) / chance, np.zeros(len(chance))
        below = mean[group] - self.mean
        np.maximum.at(depth, group, self.depth + below)
        return Groups(chance, mean, np.bincount(group, self.chance * (self.variance + below**2)) / chance, depth)

    def take(self, chosen: np.ndarray) -> "Groups":
        return Groups._make(column[chosen] for column in self)

    def most_shortfall(self, threshold: float) -> float:
        below = threshold - self.mean
        return float(self.chance @ (below + np.sqrt(below**2 + self.variance))) / 2

    def most_chance(self, threshold: float) -> float:
        """Of a total below the threshold, by Cantelli's inequality."""
        above = self.mean - threshold
        near = (above > 0) & (above < self.depth)
        share = self.variance[near] / (self.variance[near] + above[near] ** 2)
        return float(self.chance[near] @ share + self.chance[(above <= 0) & (above < self.depth)].sum())

    def least_quantile(self, tail: float) -> float:
        """The last threshold below which there is surely no more than the tail."""
        reach = math.sqrt(self.variance.max() / tail)
        low, high = self.mean.min() - reach - np.spacing(abs(self.mean.min())), self.mean.max()
        for _ in range(60):
            middle = (low + high) / 2
            low, high = (middle, high) if self.most_chance(middle) <= tail else (low, middle)
        return float(low)


class Pass(NamedTuple):
    """The groups by rising mean, and how far the rest of an endless episode may move them."""

    groups: Groups
    blur: float


def _followed(binding: Binding, negligible: float, width: float) -> Pass | None:
    """A group shares its mode and state, and a cell of this width for its total. None if cells make too many."""
    process, (least, most) = binding.mdp.process, binding.mdp.process.return_range
    steps = process.horizon or process.steps_until(negligible)
    pairs, chance = product.opening(binding)
    live, at, ended = Groups(chance, *np.zeros((3, len(chance)))), np.arange(len(pairs)), []
    for step in range(steps):
        memory.require(400 * len(at) * process.longest_row, "Following this policy's memory", "Use simulate instead.")
        moves, worth = product.moves(binding, pairs, step), process.discount**step
        which, move = ragged.members(np.searchsorted(moves.which, np.arange(len(pairs) + 1)), at)
        chance = live.chance[which] * moves.probability[move]
        which, move, chance = which[chance > 0], move[chance > 0], chance[chance > 0]
        live = Groups(chance, live.mean[which] + worth * moves.reward[move], live.variance[which], live.depth[which])
        pairs, arrival = np.unique(np.append(product.END, moves.pair), return_inverse=True)
        at = arrival[1:][move]
        # Once the episode is over or the policy has forgotten its total, only the cells keep groups apart.
        remembered = (at > 0) & (step + 1 < (binding.policy.horizon or math.inf))
        cell = (live.mean - live.mean.min()) / np.where(remembered, width, min(width, 4 * negligible))
        cell = np.minimum(cell, 2**36).astype(np.int64)
        keys, group = np.unique(at << 37 | cell, return_inverse=True)
        live, at, pairs = live.merged(group), (keys >> 37) - 1, pairs[1:]
        ended.append(live.take(at < 0))
        live, at = live.take(at >= 0), at[at >= 0]
        if len(at) > _MOST_GROUPS and width < math.inf:
            return None
        progress.report("Following the policy", step / steps)
        if not len(at):
            break
    rest = process.discount**steps * bool(len(at))
    groups = Groups._make(
        map(np.concatenate, zip(*ended, live._replace(mean=live.mean + rest * (least + most) / 2), strict=True))
    )
    rounding = 1e-13 * steps * float(groups.chance @ np.abs(groups.mean))
    return Pass(groups.take(np.argsort(groups.mean)), rest * (most - least) / 2 + rounding)


def _passes(binding: Binding, wanted: Tolerance) -> Iterator[Pass]:
    width, negligible = math.inf, wanted.allowed(0, 0) / 4 or 1e-300
    for _ in range(_MOST_PASSES):
        if (found := _followed(binding, negligible, width)) is None:
            return
        yield found
        width = min(math.sqrt(found.groups.chance @ found.groups.variance), width) / 3 or negligible


def bounds(binding: Binding, objective: object, wanted: Tolerance) -> tuple[float, float] | None:
    """On the objective's value for the return, if it is one that groups can bound."""
    if not isinstance(objective, CVaR | VaR) or not 0 < objective.tail < 1:
        return None
    return (cvar if isinstance(objective, CVaR) else var)(binding, objective.tail, wanted)


def cvar(binding: Binding, tail: float, wanted: Tolerance) -> tuple[float, float]:
    """Bounds on the CVaR of the return, for a tail above 0."""
    from scipy.optimize import minimize_scalar

    low, high = -math.inf, math.inf
    for groups, blur in _passes(binding, wanted):
        worth = Curve.of(groups.mean, groups.chance).cvar_by_knot(tail)
        edge, spread = float(groups.mean[np.argmax(worth)]), math.sqrt(groups.chance @ groups.variance) + blur

        def lost(offset: float, groups: Groups = groups, edge: float = edge, spread: float = spread) -> float:
            return groups.most_shortfall(edge + offset * spread) / tail - edge - offset * spread

        low = max(low, -min(lost(0), minimize_scalar(lost, bounds=(-8, 8), method="bounded").fun) - blur)
        high = min(high, float(worth.max()) + blur)
        if wanted.met(low, high):
            break
    return float(low), high


def var(binding: Binding, tail: float, wanted: Tolerance) -> tuple[float, float] | None:
    """Bounds on the VaR of the return, for a tail above 0. None if they do not meet, as where the tail is an atom's."""
    for groups, blur in _passes(binding, wanted):
        low = groups.least_quantile(tail * (1 + TIE)) - blur
        high = blur - groups._replace(mean=-groups.mean, depth=groups.depth + math.inf).least_quantile(
            (1 - tail) * (1 - 1e-9)
        )
        if wanted.met(low, high):
            return low, high
    return None


def atoms(binding: Binding, wanted: Tolerance) -> tuple[np.ndarray, np.ndarray, float]:
    """Outcomes and chances, and how far any expected shortfall may be from theirs."""
    for groups, blur in _passes(binding, wanted):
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
