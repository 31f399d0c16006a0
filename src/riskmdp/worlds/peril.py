"""The worlds of Gagne & Dayan, "Peril, prudence and planning as risk, avoidance and worry".

Each takes the settings of `MDP`. The discount is the paper's 0.9, unless a horizon or another is given.
"""

from typing import Any

from riskmdp.model.mdp import MDP
from riskmdp.model.settings import with_defaults
from riskmdp.worlds.grid import Cell, compass, grid

_DISCOUNT = 0.9


def line(**settings: Any) -> MDP:
    """Nine cells, with a large reward beside the lava and a small one far from it (Figure 3)."""
    moves = {
        "left": {"left": 0.9, "stay": 0.06, "right": 0.04},
        "stay": {"stay": 0.9, "left": 0.05, "right": 0.05},
        "right": {"right": 0.9, "stay": 0.06, "left": 0.04},
    }
    return grid(
        "L2..S..1.",
        {"L": Cell(-10, terminal=True), "2": 2, "1": 1},
        moves,
        **with_defaults(settings, discount=_DISCOUNT),
    )


def cliff(**settings: Any) -> MDP:
    """The short way to the goal runs along a cliff (Figure 5)."""
    picture = """
        .......
        .......
        .......
        S.....G
        #CCCCC#
    """
    legend = {"G": Cell(3, terminal=True), "C": Cell(-1, terminal=True)}
    return grid(picture, legend, compass(0.9), **with_defaults(settings, discount=_DISCOUNT))


def pit(**settings: Any) -> MDP:
    """A pit in one corner and a small reward near another (Figure 6b)."""
    picture = """
        ....S....
        .........
        P......1.
    """
    legend: dict[str, Cell | float] = {"P": Cell(-20, terminal=True), "1": 1}
    return grid(picture, legend, compass(0.9, reverse=0.02), **with_defaults(settings, discount=_DISCOUNT))
