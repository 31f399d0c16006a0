"""What it costs to end an episode with some budget still unmet, as pieces (from, height, slope)."""

import numpy as np

from riskmdp.errors import InputError, TooLarge
from riskmdp.measures.oce import OCE
from riskmdp.planning import thinning

_MOST_PIECES = 1_000_000
_JUST_BELOW = -1e-300

# The shortfall, and whether there is one. A first piece also covers all that lies before it.
HINGE = np.array([[_JUST_BELOW, 0.0], [0.0, 0.0], [0.0, 1.0]])
STEP = np.array([[_JUST_BELOW, 0.0], [0.0, 1.0], [0.0, 0.0]])


def shifted(loss: np.ndarray, by: float) -> np.ndarray:
    moved = loss + np.array([[by], [0.0], [0.0]])
    if moved.shape[1] > 1:
        moved[0, 0] = min(moved[0, 0], np.nextafter(moved[0, 1], -np.inf))
    return moved


def of_utility(measure: OCE, low: float, high: float, width: float, scale: float) -> dict[float, np.ndarray]:
    """For each side, pieces that stray from `-utility(-budget)` by `width` and their `leeway`.

    The loss is convex, so a chord lies above it, and by no more than twice what it does at its middle.
    """
    margin = 1e-9 * (abs(low) + abs(high)) + 1e-200
    at = np.union1d(np.linspace(low - margin, high + margin, 5), np.clip(0.0, low - margin, high + margin))
    heights = -measure.utilities(-at)
    if not np.abs(heights).max() < 1e250:
        raise InputError(
            f"The utility is not finite for all gains from {-high:.6g} to {-low:.6g}, which this model's returns "
            f"span. Give one that grows more slowly; for an exponential one, use Entropic."
        )
    measure.check(np.linspace(-at[-1], -at[0], 65))
    while True:
        middle, slopes = (at[:-1] + at[1:]) / 2, np.diff(heights) / np.diff(at)
        between = -measure.utilities(-middle)
        apart = np.maximum(heights[:-1] + heights[1:] - 2 * between, 0)
        coarse = apart > width + thinning.leeway.py_func(width, heights[:-1], scale) + 1e-14 * np.abs(between)
        coarse = np.flatnonzero(coarse & (at[:-1] < middle) & (middle < at[1:]))
        if not len(coarse):
            return {side: np.stack([at[:-1], heights[:-1] - apart * (side < 0), slopes]) for side in (1.0, -1.0)}
        if len(at) > _MOST_PIECES:
            raise TooLarge("The utility bends too much over this model's returns. Allow a larger tolerance.")
        at, heights = np.insert(at, coarse + 1, middle[coarse]), np.insert(heights, coarse + 1, between[coarse])
