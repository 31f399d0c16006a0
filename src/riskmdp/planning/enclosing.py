"""Enclosing the least shortfall, with a horizon or without."""

from riskmdp.planning import stepwise
from riskmdp.planning.budget import Enclosure, Judge, Shortfall
from riskmdp.planning.settling import Settling


def enclose(shortfall: Shortfall, judge: Judge, with_policy: bool = False) -> Enclosure:
    """The first enclosure that meets the tolerance, or the last that could be had.

    `judge` turns the two curves at the start into bounds, or arrays of them.
    """
    shortfall.judge, horizon = judge, shortfall.process.horizon
    if with_policy:
        shortfall.allow_for_a_policy()
    return Settling(shortfall).run() if horizon is None else stepwise.run(shortfall, horizon)
