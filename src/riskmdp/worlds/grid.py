"""The one builder of grid worlds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, number
from riskmdp.model.chances import chances
from riskmdp.model.geometry import MOVES, Geometry
from riskmdp.model.labels import Labels, listing
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.runtime import memory

Moves = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Cell:
    """What a character of a map stands for. The reward is paid on leaving; a terminal cell pays once."""

    reward: float = 0.0
    terminal: bool = False
    start: bool = False
    wall: bool = False

    def __post_init__(self) -> None:
        number("A cell's reward", self.reward)


_STANDARD = {".": Cell(), "S": Cell(start=True), "#": Cell(wall=True)}


def compass(intended: float = 1.0, reverse: float | None = None) -> Moves:
    """Four moves. What is not `intended` or `reverse` goes to the two sides; by default all three alike."""
    slip = 1 - number("The chance of the intended move", intended, 0, 1)
    back = slip / 3 if reverse is None else number("The chance of reversing", reverse, 0, slip + 1e-12)
    side = max(slip - back, 0) / 2
    names = list(MOVES)[:4]
    return {
        name: {names[(i + turn) % 4]: chance for turn, chance in enumerate((intended, side, back, side))}
        for i, name in enumerate(names)
    }


def grid(
    picture: str, legend: Mapping[str, Cell | float] | None = None, moves: Moves | None = None, **settings: Any
) -> MDP:
    """A grid world from a map with one character per cell; spaces are ignored.

    `.` is floor, `#` a wall and `S` a start, unless `legend` says otherwise. A number in the legend is a
    reward that recurs. `moves` gives each action's chances of going up, right, down, left or stay, and a
    blocked move stays put. States are (row, column) from the top left, or 1, 2, ... on a single row.
    """
    given = (legend or {}).items()
    kinds = _STANDARD | {key: cell if isinstance(cell, Cell) else Cell(cell, start=key == "S") for key, cell in given}
    moves = compass() if moves is None else moves
    kind = _kinds_by_cell(picture, list(kinds), _checked_ways(moves))
    is_open = ~np.array([cell.wall for cell in kinds.values()])[kind]
    if not is_open.any():
        raise InputError("The map is all walls. Add a cell to stand on.")

    def by_state(feature: str) -> np.ndarray:
        return np.array([getattr(cell, feature) for cell in kinds.values()])[kind[is_open]]

    cells = np.argwhere(is_open)
    geometry = Geometry(kind.shape, cells, by_state("reward").astype(float), by_state("terminal").astype(bool))
    if len(kind) == 1:
        index = pd.Index(cells[:, 1] + 1, name="state")
    else:
        index = pd.MultiIndex.from_arrays(cells.T, names=["row", "column"])
    states = Labels(index, "state")
    if settings.get("start") is None and len(starts := np.flatnonzero(by_state("start"))):
        settings["start"] = dict.fromkeys(index[starts].tolist(), 1 / len(starts))
    return MDP(_outcomes(geometry, states, moves), geometry=geometry, **settings)


def _checked_ways(moves: Moves) -> int:
    """How many outcomes a cell may have."""
    if not isinstance(moves, Mapping) or not moves or not all(isinstance(ways, Mapping) for ways in moves.values()):
        raise InputError("A grid world needs at least one move, as in {'left': {'left': 0.9, 'stay': 0.1}}.")
    return sum(map(len, moves.values()))


def _kinds_by_cell(picture: str, characters: list[str], ways: int) -> np.ndarray:
    for character in characters:
        if not isinstance(character, str) or len(character.strip()) != 1 or len(character) != 1:
            raise InputError(f"The legend's key {character!r} must be one character, and not a space.")
    rows = [row for line in str(picture).splitlines() if (row := "".join(line.split()))]
    if not rows:
        raise InputError("The map is empty. Draw it with one character per cell.")
    memory.require((200 + 75 * ways) * sum(map(len, rows)), "This grid world", "Use a smaller map, or fewer moves.")
    code = {character: position for position, character in enumerate(characters)}
    for position, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {position} of the map ({row[:40]!r}) has {len(row)} cells and row 0 has {len(rows[0])}. "
                f"Make them equal; # is a wall."
            )
        if unknown := sorted(set(row) - set(code)):
            raise InputError(f"Row {position} of the map has {listing(unknown)}. Add that to the legend.")
    return np.array([[code[character] for character in row] for row in rows])


def _outcomes(geometry: Geometry, states: Labels, moves: Moves) -> Outcomes:
    here = np.arange(len(states), dtype=np.int32)
    state_at = np.full(np.add(geometry.shape, 2), -1, np.int32)
    state_at[tuple((geometry.cells + 1).T)] = here
    # Every way that is blocked joins "stay", the last, so that a next state has one outcome.
    targets = np.stack([state_at[tuple((geometry.cells + 1 + step).T)] for step in MOVES.values()], axis=1)
    blocked = (targets < 0) | (targets == here[:, None]) | geometry.terminal[:, None]
    table = np.zeros((len(moves), len(MOVES)))
    for position, (action, ways) in enumerate(moves.items()):
        if unknown := [way for way in ways if way not in MOVES]:
            raise InputError(f"The move {action!r} goes {listing(unknown)}. Use {listing(MOVES)}.")
        table[position] = chances([ways.get(way, 0) for way in MOVES], f"The chances of the move {action!r}")
    probability = table * ~blocked[:, None, :]
    probability[:, :, -1] = np.einsum("sw,aw->sa", blocked, table)
    possible = probability > 0

    def by_outcome(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, possible.shape)[possible]

    return Outcomes(
        states,
        Labels(moves, "action"),
        by_outcome(here[:, None, None]),
        by_outcome(np.arange(len(moves), dtype=np.int32)[:, None]),
        by_outcome(targets[:, None, :]),
        probability[possible],
        {"reward": by_outcome(geometry.reward[:, None, None])},
        by_outcome(geometry.terminal[:, None, None]),
        np.zeros(np.count_nonzero(possible), np.int8),
    )
