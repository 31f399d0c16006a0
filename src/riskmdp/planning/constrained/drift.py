"""From the distribution of a remembered total to one that is surely no better than the true total's.

A policy rounds what it remembers, so the true total drifts away from it. The drift's mean and variance, given what
is remembered at the end, are computed exactly. The error of what follows is of the order of the cell squared.
"""

import math

import numpy as np

from riskmdp.planning.constrained.ladders import Ladder
from riskmdp.runtime.jit import inlined, kernel


def no_better(ladder: Ladder, track: int, ended: np.ndarray, aversion: float) -> np.ndarray:
    """Chances of a track's totals. `ended` holds the channels of `step_forward` at the ladder's endings.

    With no aversion, the result is no better under any concave utility. With one, which is per cell, it has the true
    entropic risk.
    """
    place, side = (each[track] for each in ladder.endings)
    cells, steps = len(ladder.totals[track]), len(ladder.stages)
    chances = _near(np.stack([np.bincount(place, row * (side == 0), cells) for row in ended]), steps, aversion)
    if ladder.brinks is not None and side.any():
        low, high = np.clip(ladder.brinks[-1, track] + [steps, -steps], 0, cells - 1).astype(int)
        _add_apart(chances, ended[:, side < 0], place[side < 0], 0, low)
        _add_apart(chances, ended[:, side > 0], place[side > 0], high, cells - 1)
    return chances


def _near(ended: np.ndarray, steps: int, aversion: float) -> np.ndarray:
    """For totals that were never held at a brink, and so have strayed by at most a cell a step."""
    chances = np.zeros(ended.shape[1])
    held = np.flatnonzero(ended[0] > 1e-300)
    chance, mean, square = ended[0, held], ended[1, held] / ended[0, held], ended[2, held] / ended[0, held]
    if not aversion:
        _spread(held, chance, mean, np.maximum(square - mean**2, 0), steps, chances)
        return chances
    change = -aversion * mean
    known = np.isfinite(change) & (change > -1 + 1e-6)
    equivalent = held + np.where(known, np.log1p(np.where(known, change, 0)) / -aversion, -steps)
    equivalent = np.clip(equivalent, 0, len(chances) - 1)
    below = np.minimum(equivalent.astype(np.int64), len(chances) - 2)
    share = np.expm1(-aversion * (equivalent - below)) / math.expm1(-aversion)
    return np.bincount(np.append(below, below + 1), np.append(chance * (1 - share), chance * share), len(chances))


def _add_apart(chances: np.ndarray, ended: np.ndarray, held: np.ndarray, first: int, last: int) -> None:
    """Add totals of which only the mean counts, and that lie between two points, as the widest spread they could be."""
    chance = ended[0].sum()
    moment = ended[0] @ (held - first) + ended[1].sum()
    upper = min(max(moment / max(last - first, 1), 0), chance)
    chances[first] += chance - upper
    chances[last] += upper


@inlined
def _excess(distance: float, variance: float, behind: float, ahead: float) -> float:
    """The most that `E[(X - distance)+]` can be, if X has mean 0 and this variance, and lies in [-behind, ahead].

    This is Scarf's bound or, where that needs an outcome beyond an end, its tangent.
    """
    if variance == 0:
        return 0.0
    if 2 * ahead * distance > ahead * ahead - variance:
        return (ahead - distance) * variance / (variance + ahead * ahead)
    if 2 * behind * distance < variance - behind * behind:
        return behind * (variance - distance * behind) / (variance + behind * behind)
    return variance / (2 * (math.sqrt(variance + distance * distance) + distance))


@kernel
def _spread(
    held: np.ndarray, chance: np.ndarray, mean: np.ndarray, variance: np.ndarray, steps: int, chances: np.ndarray
) -> None:
    """The chances are the second differences of the greatest expected shortfall below each point."""
    for i in range(len(held)):
        first, last = max(held[i] - steps, 0), min(held[i] + steps, len(chances) - 1)
        centre = min(max(held[i] + mean[i], first), last)
        below = min(int(centre), last - 1)
        chances[below] += chance[i] * (below + 1 - centre)
        chances[below + 1] += chance[i] * (centre - below)
        spread = min(variance[i], (centre - first) * (last - centre))
        for point in range(first + 1, last):
            if point > centre:
                excess = _excess(point - centre, spread, centre - first, last - centre)
            else:
                excess = _excess(centre - point, spread, last - centre, centre - first)
            chances[point - 1] += chance[i] * excess
            chances[point] -= 2 * chance[i] * excess
            chances[point + 1] += chance[i] * excess
    for point in range(len(chances)):
        chances[point] = max(chances[point], 0.0)
