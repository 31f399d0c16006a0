"""Kernels that follow an agent through recorded trials, or let it play."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from riskmdp.fitting.known import softmax
from riskmdp.fitting.known.tasks import Board
from riskmdp.policies.levels import adjusted
from riskmdp.policies.stepping import draw
from riskmdp.runtime.jit import inlined, kernel

TAIL, RAISING, LOWERING = 3, 4, 5
"""Where these stand in a point, after the parameters of choice."""
GUIDES = 255
_adjusted = inlined(adjusted)


class Path(NamedTuple):
    """A run of choices on a board."""

    row: np.ndarray
    outcome: np.ndarray
    """-1 where it is not known."""
    opens: np.ndarray
    """Whether an episode begins here."""


class Curves(NamedTuple):
    """For each row, `level * Q` and each outcome's next level, which are linear between the row's knots.

    An agent with no hidden level has no knots, and its Q-values in `at_zero`.
    """

    at_zero: np.ndarray
    first_knot: np.ndarray
    knot: np.ndarray
    total: np.ndarray
    guide: np.ndarray
    """For each row, a piece to search on from for a level whose root is at least column / GUIDES."""
    first_next: np.ndarray
    """By outcome."""
    next_level: np.ndarray

    @classmethod
    def flat(cls, scores: np.ndarray) -> "Curves":
        numbers, places = np.empty(0), np.empty(0, np.int64)
        return cls(scores, places, numbers, numbers, np.empty((0, 0), np.uint32), places, numbers)


@inlined
def _look_up(curves: Curves, row: int, level: float) -> tuple[float, int, float]:
    """The Q-value, the piece of the row's curve that the level is on, and how far along it."""
    if level == 0:
        return curves.at_zero[row], 0, 0.0
    left = begin = uint64(curves.first_knot[uint64(row)])
    left += curves.guide[uint64(row), uint64(math.sqrt(level) * GUIDES)]
    while curves.knot[left + uint64(1)] < level:
        left += uint64(1)
    right = left + uint64(1)
    along = (level - curves.knot[left]) / (curves.knot[right] - curves.knot[left])
    return (curves.total[left] + along * (curves.total[right] - curves.total[left])) / level, int64(left - begin), along


@inlined
def _moved(curves: Curves, outcome: int, level: float, piece: int, along: float, point: np.ndarray) -> float:
    if level == 0 or outcome < 0:
        return level
    left, right = uint64(curves.first_next[outcome] + piece), uint64(curves.first_next[outcome] + piece + 1)
    proposed = curves.next_level[left] + along * (curves.next_level[right] - curves.next_level[left])
    level = _adjusted(level, proposed, point[RAISING], point[LOWERING])
    return min(level, 1.0) if level > 1e-200 else 1e-200 * (level > 0)  # a level that fades never rounds to 0


@kernel
def follow(
    curves: Curves,
    path: Path,
    first: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    scores: np.ndarray,
    levels: np.ndarray,
) -> None:
    """For each point, the scores of `rows`, the options of every trial. The last point's levels are left behind."""
    for p in range(len(points)):
        point, level = points[p], 0.0
        for trial in range(len(path.row)):
            after = level = levels[0, trial] = point[TAIL] if path.opens[trial] else level
            for option in range(first[trial], first[trial + 1]):
                scores[p, option], piece, along = _look_up(curves, rows[option], level)
                if rows[option] == path.row[trial]:
                    after = _moved(curves, path.outcome[trial], level, piece, along, point)
            level = levels[1, trial] = after


@kernel
def play(
    board: Board,
    curves: Curves,
    point: np.ndarray,
    episodes: np.ndarray,
    draws: np.ndarray,
    room: np.ndarray,
    path: Path,
) -> int:
    """Play episodes, each given as (first node, most steps), until they or the path run out. Returns the trials."""
    scores, chances, trial, previous = room[0], room[1], 0, -1
    for episode in range(len(episodes)):
        node, level = episodes[episode, 0], point[TAIL] if len(curves.knot) else 0.0
        for step in range(episodes[episode, 1]):
            if node < 0 or trial == len(path.row):
                break
            begin, end, repeated = board.first_row[node], board.first_row[node + 1], -1
            for row in range(begin, end):
                scores[row] = _look_up(curves, row, level)[0]
                repeated = row if board.action[row] == previous else repeated
            softmax.chances(scores, begin, end, repeated, point, chances)
            row = draw(board.first_row, chances, node, draws[trial, 0])
            outcome = draw(board.first_outcome, board.probability, row, draws[trial, 1])
            path.row[trial], path.outcome[trial], path.opens[trial] = row, outcome, step == 0
            _, piece, along = _look_up(curves, row, level)
            level = _moved(curves, outcome, level, piece, along, point)
            node, previous, trial = board.successor[outcome], board.action[row], trial + 1
    return trial
