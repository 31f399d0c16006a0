"""The navigation task of Gagne & Dayan, "Two steps to risk sensitivity" (2021)."""

from typing import Any

import numpy as np
import pandas as pd

from riskmdp.model.geometry import Geometry
from riskmdp.model.labels import Labels
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.model.settings import with_defaults

_ROWS, _COLUMNS = 3, 4
_MOVES = {"left": (-1, 0.04), "right": (1, 0.08)}
_QUIT, _GOAL, _FALL = -2.0, 3.0, -15.0


def navigation(**settings: Any) -> MDP:
    """Three rows of four cells, from the top left. Leaving on the left pays -2, and on the right +3.

    Instead of moving, "right" slips down a row with chance 0.08 and "left" with 0.04; falling from the
    bottom row pays -15. An outcome that leaves the grid is terminal, and has the cell itself as its next
    state. There are 40 steps and no discount, unless a horizon or a discount is given.
    """
    cells = np.argwhere(np.ones((_ROWS, _COLUMNS)))
    listed = []
    for state, (row, column) in enumerate(cells):
        for action, (way, slip) in enumerate(_MOVES.values()):
            leaves, falls = not 0 <= column + way < _COLUMNS, row == _ROWS - 1
            paid = _GOAL if way > 0 else _QUIT
            listed.append((state, action, state if leaves else state + way, 1 - slip, paid * leaves + 0.0, leaves))
            listed.append((state, action, state if falls else state + _COLUMNS, slip, _FALL * falls + 0.0, falls))
    origin, move, target, probability, reward, ends = map(np.array, zip(*listed, strict=True))
    outcomes = Outcomes(
        Labels(pd.MultiIndex.from_arrays(cells.T, names=["row", "column"]), "state"),
        Labels(_MOVES, "action"),
        origin,
        move,
        target,
        probability,
        {"reward": reward},
        ends,
        np.zeros(len(origin), np.int8),
    )
    geometry = Geometry((_ROWS, _COLUMNS), cells, np.zeros(len(cells)), np.zeros(len(cells), bool))
    return MDP(outcomes, geometry=geometry, **with_defaults(settings, (0, 0), horizon=40))
