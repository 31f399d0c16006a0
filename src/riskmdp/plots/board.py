"""A grid world laid out on axes, once or once for each risk level."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import ListedColormap

from riskmdp.errors import InputError
from riskmdp.model.geometry import MOVES
from riskmdp.model.mdp import MDP, checked_model

# Red to blue through white, which colour-blind readers can tell apart; light enough throughout for black marks.
_COLOURS = ListedColormap(plt.get_cmap("RdBu")(np.linspace(0.17, 0.83, 255))).with_extremes(bad="#4d4d4d")
_MOST_LABELLED = 2_000
_MOST_ARROWS_ACROSS = 70


class Board:
    """Cells are unit squares, with y downward. The highest level comes first: on top if the world is wide."""

    def __init__(self, mdp: MDP, levels: Sequence[float] | None, ax: Any) -> None:
        geometry = checked_model(mdp).geometry
        if geometry is None:
            raise InputError("This plot needs a grid world. Make one with worlds.grid or worlds.read_map.")
        self.mdp, self.geometry, self.levels = mdp, geometry, np.sort([np.nan] if levels is None else levels)[::-1]
        rows, columns = geometry.shape
        self.sparseness = -(-max(rows, columns) // _MOST_ARROWS_ACROSS)
        """Where cells are too small for an arrow each, one cell in a square of this side gets a larger one."""
        middle = np.minimum(self.sparseness, geometry.shape) // 2
        self.has_arrow = (geometry.cells % self.sparseness == middle).all(axis=1) & ~geometry.terminal
        self.stacked = columns >= 2 * rows
        stride = (0, 1.15 * rows) if self.stacked else (1.08 * columns, 0)
        self.corners = np.arange(len(self.levels))[:, None] * np.array(stride)
        self.extent = self.corners[-1] + (columns, rows)
        if ax is None:
            size = self.extent * min(0.55, 11 / self.extent.max()) * (1.05, 1) + (1.7, 0.9)
            ax = plt.subplots(figsize=size, layout="compressed")[1]
        self.ax = ax
        ax.set(xlim=(-0.5, self.extent[0] - 0.5), ylim=(self.extent[1] - 0.5, -0.5), aspect="equal")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0, labelsize="small")
        self._name_axes(levels is not None)

    def _name_axes(self, has_levels: bool) -> None:
        ax, (rows, columns) = self.ax, self.geometry.shape
        names = [f"{level:.3g}" for level in self.levels]
        across, down = (np.arange(0, size, 1 + size // 13) for size in (columns, rows))
        ax.set(xticks=across, yticks=down if rows > 1 else [])
        if rows == 1:
            ax.set_xticks(across, across + 1)
            ax.set_xlabel("Cell")
        if has_levels and self.stacked:
            ax.set_yticks(self.corners[:, 1] + (rows - 1) / 2, names)
            ax.set_ylabel("Risk level")
        elif has_levels:
            ax.set_xticks(self.corners[:, 0] + (columns - 1) / 2, names)
            ax.set_xlabel("Risk level")

    def panel(self, level: Any) -> np.ndarray:
        """The panel of the nearest level."""
        return np.argmin(np.abs(np.nan_to_num(self.levels - np.asarray(level, float).reshape(-1, 1))), axis=1)

    def codes(self, labels: Any) -> np.ndarray:
        own = self.mdp.state_labels
        if isinstance(labels, pd.Index) and labels.equals(own.index):
            return np.arange(len(own))
        return np.array([own.code(label) for label in labels.tolist()], np.int64)

    def at(self, state: Any, panel: Any) -> np.ndarray:
        return self.geometry.cells[state, ::-1] + self.corners[panel]

    def shade(self, values: np.ndarray, limit: float | None, colorbar: bool, label: str) -> None:
        """Colour the cells by values, states x panels. Walls are grey."""
        (rows, columns), ax = self.geometry.shape, self.ax
        limit = limit or float(np.abs(np.nan_to_num(values)).max()) or 1.0
        lines: dict[str, Any] = {"edgecolors": "#b0b0b0", "linewidth": 0.4} if rows * columns <= _MOST_LABELLED else {}
        lines["rasterized"] = self.sparseness > 1  # or a PDF would hold a shape for each cell
        for (x, y), column in zip(self.corners, values.T, strict=True):
            image = np.full((rows, columns), np.nan)
            image[tuple(self.geometry.cells.T)] = np.nan_to_num(column)
            edges = x + np.arange(columns + 1) - 0.5, y + np.arange(rows + 1) - 0.5
            mesh = ax.pcolormesh(*edges, image, cmap=_COLOURS, vmin=-limit, vmax=limit, **lines)
        if colorbar:
            bar = ax.inset_axes(
                (self.extent[0] - 0.5 + self.extent[0] / 40, -0.5, self.extent[0] / 40, self.extent[1]),
                transform=ax.transData,
            )
            beyond = ("neither", "min", "max", "both")[
                (values < -1.001 * limit).any() + 2 * (values > 1.001 * limit).any()
            ]
            ax.figure.colorbar(mesh, cax=bar, label=label, extend=beyond).ax.tick_params(labelsize="small")
        self._mark_cells()

    def _mark_cells(self) -> None:
        """Write rewards that stand out, and the start, in their cells' corners."""
        reward = self.geometry.reward
        kinds, counts = np.unique(reward, return_counts=True)
        few = len(reward) * len(self.levels) <= _MOST_LABELLED
        marks = {state: f"{reward[state]:+g}" for state in np.flatnonzero(few & (reward != kinds[np.argmax(counts)]))}
        marks |= {state: f"S {marks.get(state, '')}" for state in self.mdp.process.start[:20]}
        for state, text in marks.items():
            for x, y in self.at(state, slice(None)):
                text = text.replace("-", "\N{MINUS SIGN}")
                self.ax.text(x - 0.45, y - 0.43, text, va="top", fontsize=self.font(6.5), zorder=5)

    def font(self, size: float) -> float:
        """A size in points, reduced where cells are small."""
        inches = (self.ax.get_position().size * self.ax.figure.bbox.size / self.ax.figure.dpi / self.extent).min()
        return size * float(np.clip(inches / 0.3, 0.5, 1))

    def arrows(self, begin: np.ndarray, end: np.ndarray, width: Any, scale: float = 1, **look: Any) -> None:
        length = np.linalg.norm(end - begin, axis=1, keepdims=True)
        along = (end - begin) / length
        half, across = scale * np.broadcast_to(width, len(begin))[:, None] / 2, along[:, ::-1] * (1, -1)
        barb = 0.035 * scale + 1.7 * half
        neck = end - along * np.minimum(1.7 * barb, 0.7 * length)
        side = [begin + across * half, neck + across * half, neck + across * barb]
        other = [neck - across * barb, neck - across * half, begin - across * half]
        corners: Any = np.stack([*side, end, *other], axis=1)
        self.ax.add_collection(PolyCollection(corners, **look), autolim=False)

    def circles(self, centres: np.ndarray, diameter: float, **look: Any) -> None:
        placed: dict[str, Any] = {"units": "xy", "offsets": centres, "offset_transform": self.ax.transData}
        self.ax.add_collection(EllipseCollection(diameter, diameter, 0, **placed, **look), autolim=False)

    def actions(self, state: np.ndarray, panel: np.ndarray, action: Sequence[Any]) -> None:
        """An arrow for each action, or a dot if it stays, in the cells that have room."""
        drawn, scale = np.flatnonzero(self.has_arrow[state]), self.sparseness
        way = scale * np.reshape([self._way(state[i], action[i]) for i in drawn.tolist()], (-1, 2))[:, ::-1]
        centre, moving = self.at(state[drawn], panel[drawn]), way.any(axis=1)
        key = state[drawn] * len(self.levels) + panel[drawn]
        alone = (np.bincount(key)[key] == 1)[:, None]
        begin, end = centre + way * np.where(alone, -0.2, 0.11), centre + way * np.where(alone, 0.22, 0.33)
        look: dict[str, Any] = {"facecolors": "black", "linewidths": 0, "zorder": 4}
        self.arrows(begin[moving], end[moving], np.where(alone, 0.08, 0.055)[moving, 0], scale, **look)
        self.circles(centre[~moving], 0.15 * scale, **look)

    def _way(self, state: int, action: Any) -> tuple[int, ...]:
        """An action that is not named for a direction points where it most likely leads."""
        if (way := self.geometry.way(action)) in MOVES:
            return MOVES[way]
        mdp, graph = self.mdp, self.mdp.process.graph
        row = graph.first_row[state] + mdp.actions(mdp.state_labels.values[state]).index(action)
        outcome = graph.first_outcome[row] + np.argmax(graph.probability[slice(*graph.first_outcome[row : row + 2])])
        return tuple(np.sign(self.geometry.cells[mdp.outcomes.next_state[outcome]] - self.geometry.cells[state]))
