"""Kernels that thin a shortfall curve to few knots, on one side of it."""

import numpy as np

from riskmdp.planning.accuracy import ROUNDING
from riskmdp.planning.envelope import HEIGHT, SLOPE, X, height_at
from riskmdp.planning.stores import Store, Task
from riskmdp.runtime.jit import kernel

# A curve is left alone until its backup is this many corridors away.
_SETTLED = 1.5


@kernel
def corridor(
    curve: np.ndarray,
    size: int,
    store: Store,
    old: int,
    old_end: int,
    task: Task,
    width: float,
    out: np.ndarray,
    against_old: bool,
) -> int:
    """Points (budget, height, room to stray) for thinning; how many, or 0 if the old curve is close enough.

    The room is `width * (tail + slope)`, which moves CVaR by at most twice `width`. Upward it stops at the
    old curve. That keeps a backup from ever raising the upper curve, which guarantees the greedy policy.
    """
    old_x = old_height = old_slope = widest = 0.0
    i, count, moved = 0, 0, not against_old
    while i + 1 < size or old < old_end:
        next_own = curve[X, i + 1] if i + 1 < size else np.inf
        x = min(next_own, store.knot[old] if old < old_end else np.inf)
        slope = curve[SLOPE, i]
        i += next_own == x
        height = height_at(curve, i, x)
        room = width * (task.tail + max(min(slope, curve[SLOPE, i]), 0.0))
        if against_old:
            old_x, old_height = x, old_height + old_slope * (x - old_x)
            while old < old_end and store.knot[old] <= x:
                old, old_slope = old + 1, old_slope + store.kink[old]
            apart = task.side * (old_height - height)
            widest = max(widest, room)  # thinning cannot always win back what it gave up earlier
            moved |= (-apart if task.descending else apart - _SETTLED * widest) > 64 * ROUNDING * (
                height + abs(x) * slope
            )
            if task.side > 0:
                room = min(room, max(apart, 0.0))
        if task.descending:  # with some to spare, or it would never quite arrive
            height, room = max(height - width * task.tail / 2, 0.0), room / 2
        count = count if height > 0 else 0
        out[X, count], out[HEIGHT, count], out[2, count] = x, height, room
        count += 1
    return count if moved else 0


@kernel
def thin(points: np.ndarray, count: int, side: float, store: Store, free: int) -> int:
    """Store a curve of few knots that stays in the corridor, and return where it ends.

    From each knot, the slopes that clear every point so far form an interval. When it empties, the
    segment ends at the point before, as near to the true curve as it may.
    """
    x, height, slope = points[X, 0], 0.0, 0.0
    least, most, last = 0.0, 1.0, 0
    i = 1
    while last < count - 1 or points[X, last] > x:
        if i < count:
            rise, inverse = points[HEIGHT, i] - height, 1 / (points[X, i] - x)
            noise = ROUNDING * (points[HEIGHT, i] + abs(x) * slope)
            low = max(least, (rise - noise + min(side, 0.0) * points[2, i]) * inverse)
            high = min(most, (rise + noise + max(side, 0.0) * points[2, i]) * inverse)
            if low > high and points[X, last] == x:  # a segment must reach one point, whatever rounding says
                low = high = min(max(rise * inverse, 0.0), 1.0)
            if low <= high:
                least, most, last, i = low, high, i, i + 1
                continue
        run = points[X, last] - x
        chosen = min(max((points[HEIGHT, last] - height) / run, least), most)
        store.knot[free], store.kink[free] = x, chosen - slope
        free += chosen != slope
        x, height, slope = points[X, last], height + chosen * run, chosen
        least, most = 0.0, 1.0
    store.knot[free], store.kink[free] = x, 1 - slope
    return free + (slope != 1)
