"""Plans for CVaR of the whole return, and for its blends with the mean, from shortfall curves.

The best CVaR is the greatest `b - W(start, b) / tail`, so one solve serves every tail. The mean is the best
mean less the regret of the rows taken, so a blend only adds a share of each row's regret to its curve.
"""

from collections.abc import Sequence

import numpy as np

from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.budget import Shortfall
from riskmdp.planning.curves import Curve
from riskmdp.planning.enclosing import enclose
from riskmdp.planning.plans import Plan, Rules

_OPENINGS = 5


def plans(
    process: Process, tails: Sequence[float], weight: float, tolerance: Tolerance, with_policy: bool
) -> list[Plan]:
    """`weight` is that on CVaR. Below 1, there can be only one tail."""
    shortfall = Shortfall(process, min(tails), tolerance, regret=(1 - weight) * tails[0] / weight)
    neutral = shortfall.neutral
    doubt = 0.0 if weight == 1 else 2 * (neutral.high_by_state - neutral.low_by_state).max()

    def judge(upper: Curve, lower: Curve) -> tuple[np.ndarray, np.ndarray]:
        low, high = (weight * curve.cvar(np.array(tails)) + (1 - weight) * neutral.low for curve in (upper, lower))
        return low - doubt, high + doubt

    found = enclose(shortfall, judge, with_policy)
    rules = Rules.by_budget(found.pieces, process.horizon) if with_policy else None
    return [
        Plan(float(low), float(high), None, rules, _openings(found.upper, tail, shortfall.trifle))
        for tail, low, high in zip(tails, found.lows, found.highs, strict=True)
    ]


def _openings(upper: Curve, tail: float, trifle: float) -> tuple[float, ...]:
    """The best budget is often exactly what is safe, so these are a trifle lower, where rounding cannot matter."""
    achieved = upper.cvar_by_knot(tail)
    best = upper.knot[achieved >= achieved.max() - trifle / 4]
    if len(best) > 1:
        best = np.unique(best[np.linspace(0, len(best) - 1, _OPENINGS).round().astype(int)])
        best = best[np.append(True, np.diff(best) > 1000 * trifle)]
    return tuple((best - trifle / 2).tolist())
