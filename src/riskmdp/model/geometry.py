"""Where a grid world's states lie, for drawing."""

from dataclasses import dataclass

import numpy as np

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "stay": (0, 0)}


@dataclass(frozen=True, eq=False)
class Geometry:
    shape: tuple[int, int]
    cells: np.ndarray
    """The (row, column) of each state. Cells of no state are walls."""
    reward: np.ndarray
    terminal: np.ndarray
