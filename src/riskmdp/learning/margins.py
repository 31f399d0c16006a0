"""Limits made stricter, to allow for what is not yet known.

A VaR jumps by a whole step when its chance of falling short passes the tail, so its margin goes on the tail.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmdp.measures.var import VaR
from riskmdp.planning.constrained import Constraint
from riskmdp.planning.constrained.criteria import NOISE
from riskmdp.planning.constrained.quick import Score


def _with_less_tail(limit: Constraint, tail: float, margin: float) -> Constraint:
    return replace(limit, measure=VaR(max(tail - margin, tail / 2)))


def for_playing(limit: Constraint, episodes: int) -> Constraint:
    """Only a VaR needs one. It is broken with a chance of about `episodes ** -0.5`, not in every other episode."""
    if not isinstance(limit.measure, VaR):
        return limit
    tail, episodes = limit.measure.tail, episodes + 2
    return _with_less_tail(limit, tail, math.sqrt(1.5 * math.log(episodes) * tail * (1 - tail) / episodes))


def for_deploying(limit: Constraint, position: int, draws: Sequence[Score], deviations: float) -> Constraint:
    """By some standard deviations of how a policy fares on draws from the posterior."""
    if not isinstance(limit.measure, VaR):
        margin = deviations * np.std([draw.levels[position] for draw in draws], ddof=1)
        return replace(limit, limit=limit.limit + limit.sign * margin)
    atoms, noise = (draw.atoms[position] for draw in draws), NOISE * abs(limit.limit)
    short = [chances[limit.sign * (limit.limit - totals) > noise].sum() for totals, chances in atoms]
    return _with_less_tail(limit, limit.measure.tail, deviations * float(np.std(short, ddof=1)))
