"""What bounds at a few points prove about a whole concave or convex function."""

import math
from collections.abc import Callable

import numpy as np

from riskmdp.planning.curves import Curve

_MOST_POINTS = 200


def around_the_peak(
    estimate: Callable[[float], float], low: float, high: float, allowed: float
) -> tuple[np.ndarray, ...]:
    """Where to take bounds on a concave function, and how many times wider than usual each may be.

    These are the estimate's peak, and steps outward that grow until it has clearly fallen.
    """
    from scipy.optimize import minimize_scalar

    if not low < high:
        return np.array([low]), np.ones(1)
    options = {"xatol": 1e-12 * (high - low)}
    centre = minimize_scalar(lambda x: -estimate(x), bounds=(low, high), method="bounded", options=options).x
    top, reach = estimate(centre), []
    for way, end in ((-1, low), (1, high)):
        distance = 1e-9 * (high - low)
        while distance < abs(end - centre) and top - estimate(centre + way * distance) < allowed / 5:
            distance *= 1.5
        reach.append(distance if distance < abs(end - centre) else math.inf)
    near = min(*reach, high - low)
    offsets = [0.0]
    for way, far in zip((-1, 1), np.minimum(reach, high - low), strict=True):
        steps = np.geomspace(near, far, 1 + math.ceil(math.log(far / near, 2.5) - 0.3))
        # One more, well clear of the bounds' own error, shows that the function goes on falling.
        offsets += [*(way * steps), way * 4 * far]
    at = np.unique(np.clip(centre + np.array(offsets), low, high))
    at = at[np.append(True, np.diff(at) > near / 4)]
    return at, np.clip(np.abs(at - centre) / near, 1, 4)


def ceiling(at: np.ndarray, below: np.ndarray, above: np.ndarray, low: float, high: float, steepest: float) -> float:
    """The most that a concave function can be from `low` to `high`: a chord carried on past its end lies above it.

    It rises no faster than `steepest`.
    """
    edges, greatest = [low, *at, high], float(above.max())
    for stretch in range(len(at) + 1):
        begin, end, lines = edges[stretch], edges[stretch + 1], []
        if stretch >= 2:
            lines.append(
                (begin, above[stretch - 1], (above[stretch - 1] - below[stretch - 2]) / (begin - at[stretch - 2]))
            )
        if stretch + 1 < len(at):
            lines.append((end, above[stretch], (below[stretch + 1] - above[stretch]) / (at[stretch + 1] - end)))
        if begin < end:
            capped = above[stretch - 1] + steepest * (end - begin) if stretch else math.inf
            ends = np.array([[height + slope * (x - origin) for x in (begin, end)] for origin, height, slope in lines])
            most = ends.min(axis=0).max() if lines else math.inf
            if len(lines) == 2 and (apart := ends[0] - ends[1]).prod() < 0:
                most = max(most, ends[0, 0] + (ends[0, 1] - ends[0, 0]) * apart[0] / (apart[0] - apart[1]))
            greatest = max(greatest, min(most, capped))
    return greatest


def spread_out(estimate: Curve, floor: float, top: float, allowed: float) -> np.ndarray:
    """Thresholds between which a shortfall curve bends so little that lines through them stay near it."""
    thresholds = np.array([estimate.knot[0] - allowed, estimate.knot[-1] + allowed])
    while len(thresholds) < _MOST_POINTS:
        heights = estimate(thresholds)
        upper, lower = shortfall_enclosure(thresholds, heights, heights, floor, top)
        budgets = np.append(lower.knot, estimate.knot)
        budgets = budgets[(budgets > thresholds[0]) & (budgets < thresholds[-1])]
        apart = np.maximum(upper(budgets) - estimate(budgets), estimate(budgets) - lower(budgets))
        if apart.max() < 0.6 * allowed:
            break
        after = np.searchsorted(thresholds, budgets[np.argmax(apart)])
        thresholds = np.insert(thresholds, after, thresholds[after - 1 : after + 1].mean())
    return thresholds


def shortfall_enclosure(
    at: np.ndarray, above: np.ndarray, below: np.ndarray, floor: float, top: float
) -> tuple[Curve, Curve]:
    """All that bounds at some thresholds say of a convex curve with slopes from 0 to 1 that is 0 at `floor`.

    Chords lie above it. A chord that is carried on past either end lies below it.
    """
    left, right = min(floor, at[0]), max(top, at[-1])
    upper = Curve(np.append(left, at), np.append(0.0, above))
    run = np.diff(at)
    # For the stretch after each threshold, the least slope; for the stretch before it, the greatest.
    least = np.append(0.0, np.clip((below[1:] - above[:-1]) / run, 0, 1))
    most = np.append(np.clip((above[1:] - below[:-1]) / run, 0, 1), 1.0)
    points = [(left, 0.0), (max(left, at[0] - below[0] / max(most[0], 1e-300)), 0.0)]
    for i in range(len(at)):
        points.append((at[i], below[i]))
        if i + 1 < len(at) and most[i + 1] > least[i]:
            step = (below[i] - below[i + 1] + most[i + 1] * run[i]) / (most[i + 1] - least[i])
            if 0 < step < run[i]:
                points.append((at[i] + step, below[i] + least[i] * step))
    points.append((right, below[-1] + least[-1] * (right - at[-1])))
    return upper, Curve(*np.array(points).T)
