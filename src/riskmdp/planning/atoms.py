"""From shortfall curves to a distribution: a curve's slope is the return's distribution function."""

import numpy as np

from riskmdp.model.process import Process
from riskmdp.planning.accuracy import ROUNDING, Tolerance
from riskmdp.planning.budget import Shortfall
from riskmdp.planning.curves import Curve
from riskmdp.planning.enclosing import enclose

# Tails down to this one are resolved about as finely as the mean.
_FINEST_TAIL = 0.01
# Outcomes times steps.
_SMALL = 200_000


def of(process: Process, tolerance: Tolerance, smooth: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """For a process with no choices: outcomes, probabilities, and the error in the shortfall below any threshold.

    With `smooth`, a small process is resolved ten times as finely, for a better histogram.
    """
    shortfall = Shortfall(process, _FINEST_TAIL, tolerance.times(0.5) if process.undiscounted else tolerance)
    if smooth and process.outcomes_per_step * shortfall.process.duration < _SMALL:
        shortfall.tolerance = shortfall.tolerance.times(0.1)
    found = enclose(shortfall, _judge)
    if not process.undiscounted:
        return *_hull(found.upper), found.gap
    # There the upper curve keeps a trace of giving up, which is no real outcome.
    outcomes, probabilities = _hull(found.lower)
    low, high = _judge(found.upper, Curve.of(outcomes, probabilities))
    return outcomes, probabilities, max(high - low, found.gap)


def _judge(upper: Curve, lower: Curve) -> tuple[float, float]:
    """The guaranteed mean, and that plus the greatest distance between the curves."""
    budgets = np.append(upper.knot, lower.knot)
    mean = upper.knot[-1] - upper.height[-1]
    return mean, mean + max((upper(budgets) - lower(budgets)).max(), 0.0)


def _hull(upper: Curve) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes and probabilities of the curve's convex hull. If it was above the convex truth, it still is."""
    hull: list[tuple[float, float, float]] = []  # knot, height, and the slope that leads there
    for knot, height in zip(upper.knot.tolist(), upper.height.tolist(), strict=True):
        slope = 0.0
        while hull:
            last_knot, last_height, last_slope = hull[-1]
            slope = (height - last_height) / (knot - last_knot)
            noise = 8 * ROUNDING * (height + (abs(knot) + abs(last_knot)) * slope)
            if len(hull) == 1 or (slope - last_slope) * (knot - last_knot) > noise:
                break
            hull.pop()
        hull.append((knot, height, slope))
    knots, _, slopes = np.array(hull).T
    probabilities = np.diff(np.append(np.clip(slopes, 0, 1), 1))
    kept = (probabilities > 64 * ROUNDING * slopes) & (probabilities > 0)
    return knots[kept], probabilities[kept] / probabilities[kept].sum()
