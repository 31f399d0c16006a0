"""From the distribution of a remembered total to one that is surely no better than the true total's.

A policy rounds what it remembers, so the true total drifts away from it. The drift's mean and variance, given what
is remembered at the end, are computed exactly. The error of what follows is of the order of the cell squared.
"""

import math

import numpy as np

from riskmdp.runtime.jit import inlined, kernel


def no_better(ended: np.ndarray, steps: int, aversion: float) -> np.ndarray:
    """Chances on the same even grid. `ended` holds the three channels of `step_forward`; aversion is per cell.

    With no aversion, the result is no better under any concave utility. With one, it has the true entropic risk.
    """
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


def add_apart(chances: np.ndarray, ended: np.ndarray, held: np.ndarray, first: int, last: int) -> None:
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
