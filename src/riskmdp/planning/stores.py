"""How the kernels hold shortfall curves, and what they are asked to do with them.

A stored curve is `W(b) = sum(kink * max(b - knot, 0))`. A curve being worked on has four rows: the knot, the height
there, the slope after it, and the model's row that gives it.
"""

from typing import NamedTuple

import numpy as np

# Each node has three slots in a store: its curve, its curve a step earlier, and its best row by budget.
CURRENT, EARLIER, PIECES = range(3)
# With no steps, the second slot holds a curve below all the rows that are set aside.
ASIDE = EARLIER


class Store(NamedTuple):
    knot: np.ndarray
    kink: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    changed: np.ndarray
    """Whether each node's curve changed in the last sweep or this one."""
    aside: np.ndarray
    """Whether each row is so far from the best that it is left out, until `everything` is next backed up."""


class Task(NamedTuple):
    discount: float
    tail: float
    floor: float
    """A budget below every knot."""
    side: float
    """1 to keep above the truth, -1 to keep below."""
    in_place: bool
    """Whether this improves a stationary curve, or makes that of the step before."""
    everything: bool
    """Whether to back up even the nodes whose successors have not changed."""
    slack: float
    """If above 0, record the best row by budget; a preferred row may be this much worse."""
    regret: float
    """The share of what a row gives up in preference that is added to its curve."""
    descending: bool = False
    """Whether a lower curve is a mere guess, to be replaced for as long as it is above its backup anywhere."""
    margin: float = 0.0
    """If above 0, set aside the rows that are worse by this many corridors."""
