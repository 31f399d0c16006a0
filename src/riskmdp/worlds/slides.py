"""The 5 x 5 world of Ghosh & Moharrami, "Online learning in risk-sensitive constrained MDP"."""

from typing import Any

import numpy as np
import pandas as pd

from riskmdp.model.geometry import Geometry
from riskmdp.model.labels import Labels
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.model.settings import with_defaults

_SIDE = 5
_REWARD = [
    [0.0, 0.1, 0.2, 0.2, 0.1],
    [0.5, 0.1, 1.5, 0.5, 0.3],
    [0.1, 0.1, 0.4, 0.3, 0.2],
    [0.1, 0.1, 0.3, 0.1, 0.6],
    [0.1, 0.2, 0.3, 0.1, 0.0],
]
_UTILITY = [
    [0.1, 0.1, 0.2, 0.1, 0.1],
    [0.4, 0.2, 0.1, 0.0, 0.0],
    [0.3, 0.4, 1.0, 0.0, 0.1],
    [0.2, 0.5, 0.4, 0.2, 0.1],
    [0.1, 0.1, 0.4, 0.2, 0.0],
]
_SUCCESS = [
    [0.9, 0.9, 0.7, 0.5, 1.0],
    [0.9, 0.9, 0.5, 0.5, 1.0],
    [0.7, 0.9, 0.9, 0.6, 1.0],
    [0.9, 0.8, 0.8, 0.5, 1.0],
    [1.0, 1.0, 1.0, 1.0, 1.0],
]


def slides(**settings: Any) -> MDP:
    """Go right or down from (0, 0) to (4, 4). Each cell pays a `reward` and a `utility` on being left.

    A move that fails, or would leave the grid, becomes the other move. It takes the settings of `MDP`; the
    horizon is 9, unless a discount or another is given.
    """
    cells = np.argwhere(np.ones((_SIDE, _SIDE)))
    goal = len(cells) - 1
    state, action, goes_down = np.indices((len(cells), 2, 2), np.int32).reshape(3, -1)
    can_go_down, can_go_right = (cells[state] < _SIDE - 1).T
    success = np.ravel(_SUCCESS)[state]
    by_chance = np.where(action == goes_down, success, np.round(1 - success, 12))
    outcomes = Outcomes(
        Labels(pd.MultiIndex.from_arrays(cells.T, names=["row", "column"]), "state"),
        Labels(["right", "down"], "action"),
        state,
        action,
        np.minimum(state + np.where(goes_down, _SIDE, 1), goal).astype(np.int32),
        np.where(can_go_down & can_go_right, by_chance, goes_down == can_go_down),
        {"reward": np.ravel(_REWARD)[state], "utility": np.ravel(_UTILITY)[state]},
        state == goal,
        np.zeros(len(state), np.int8),
    )
    geometry = Geometry((_SIDE, _SIDE), cells, np.ravel(_REWARD), np.arange(len(cells)) == goal)
    return MDP(outcomes, geometry=geometry, **with_defaults(settings, (0, 0), horizon=2 * _SIDE - 1))
