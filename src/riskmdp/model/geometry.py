"""Where a grid world's states lie, for drawing."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "stay": (0, 0)}


@dataclass(frozen=True, eq=False)
class Geometry:
    shape: tuple[int, int]
    cells: np.ndarray
    """The (row, column) of each state. Cells of no state are walls."""
    reward: np.ndarray
    terminal: np.ndarray
    ways: Mapping[Hashable, str] = field(default_factory=dict)
    """The move that each action stands for, where actions are not named after their moves."""

    def way(self, action: Hashable) -> str:
        """One of `MOVES`, if the action is a move."""
        return self.ways.get(action, str(action))
