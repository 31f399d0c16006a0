"""Policies on the slides' augmented state: a table of actions by step, state and budget.

Learners make thousands of these, so they are played and followed in kernels, with no `Policy` built.
The kernels fill arrays and return none: Ctrl-C during the return of an array comes out of Numba as a SystemError.
"""

import math
from typing import NamedTuple

import numpy as np

from riskmdp.model.process import Graph, Process
from riskmdp.policies.stepping import draw
from riskmdp.runtime.jit import inlined, kernel

_WORK_PER_CALL = 10_000_000


class Grid(NamedTuple):
    """Budget i is `(i - size // 2) * spacing`. It pays for `sign` times the task's signal in `column`."""

    spacing: float = 1.0
    size: int = 1
    column: int = 0
    sign: float = 1.0


class BudgetTable(NamedTuple):
    action: np.ndarray
    """By (step, state, budget)."""
    start: int = 0
    grid: Grid = Grid()


class Dynamics(NamedTuple):
    """A model, as the kernels take it."""

    graph: Graph
    row: np.ndarray
    """By (layer, state, action); -1 where there is none."""
    next_state: np.ndarray
    values: np.ndarray
    """By (outcome, signal of the task)."""
    discount: float


@inlined
def spacings(gain: float, spacing: float) -> int:
    """A gain in whole spacings, rounded up as a `Track` does."""
    exact = min(max(gain / spacing, -1e15), 1e15)
    return math.ceil(exact - 1e-13 * abs(exact))


@inlined
def spend(grid: Grid, budget: int, discounted: float) -> int:
    return min(max(budget - spacings(grid.sign * discounted, grid.spacing), 0), grid.size - 1)


@inlined
def _row(model: Dynamics, table: BudgetTable, step: int, state: int, budget: int) -> int:
    action = table.action[step, state, budget]
    return model.row[min(step, len(model.row) - 1), state, action] if action >= 0 else -1


@kernel
def play(
    model: Dynamics, table: BudgetTable, coins: np.ndarray, starts: np.ndarray, codes: np.ndarray, values: np.ndarray
) -> int:
    """Fill the arrays of `Steps` with an episode from each start, and return the number of steps."""
    episodes, horizon, size, taken = len(coins), len(table.action), model.row.shape[1], 0
    for episode in range(episodes):
        state, budget, weight = starts[episode], table.start, 1.0
        for step in range(horizon):
            row = _row(model, table, step, state, budget) if state < size else -1
            if row < 0:
                break
            outcome = draw(model.graph.first_outcome, model.graph.probability, row, coins[episode, step])
            following, action = np.int64(model.graph.successor[outcome]), np.int64(table.action[step, state, budget])
            for i, code in enumerate((episode, step, state, action, model.next_state[outcome], int(following == size))):
                codes[taken, i] = code
            for i in range(values.shape[1]):
                values[taken, i] = model.values[outcome, i]
            budget = spend(table.grid, budget, weight * values[taken, table.grid.column])
            state, weight, taken = following, weight * model.discount, taken + 1
    return taken


@inlined
def _pooled(total: float, chance: float, other: float, other_chance: float, aversion: float) -> float:
    """The certainty equivalent of two totals."""
    if aversion * other < aversion * total:
        total, chance, other, other_chance = other, other_chance, total, chance
    share = other_chance / (chance + other_chance)
    if abs(aversion * (other - total)) < 1e-12:
        return total + share * (other - total)
    lost = share * math.expm1(-aversion * (other - total))
    if lost > -0.5:
        return total - math.log1p(lost) / aversion
    return total - math.log(chance / (chance + other_chance) + share * math.exp(-aversion * (other - total))) / aversion


class Paths(NamedTuple):
    """Room for `follow`. All but the first are by the parity of the step, and then by path."""

    slot: np.ndarray
    """The path at each (state or end, budget); -1 between steps."""
    where: np.ndarray
    chance: np.ndarray
    total: np.ndarray

    @classmethod
    def of(cls, shape: tuple[int, int]) -> "Paths":
        most = math.prod(shape)
        return cls(np.full(shape, -1), np.empty((2, most, 2), np.int64), np.empty((2, most)), np.empty((2, most)))


def follow(
    model: Dynamics, process: Process, table: BudgetTable, column: int, sign: float, aversion: float, paths: Paths
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """The mean return, the totals of a signal, their chances, and the widest gap between totals that were pooled.

    Paths that meet with the same budget are given their certainty equivalent, which loses nothing for the entropic
    measure.
    """
    count, horizon = len(process.start), len(table.action)
    paths.where[0, :count, 0], paths.where[0, :count, 1] = process.start, table.start
    paths.chance[0, :count], paths.total[0, :count] = process.start_probability, 0.0
    so_far, batch = (count, 0.0, 0.0, 1.0), 1 + _WORK_PER_CALL // (paths.slot.size * process.longest_row)
    for begin in range(0, horizon, batch):
        so_far = _follow(model, table, column, sign, aversion, paths, (begin, min(begin + batch, horizon)), so_far)
    count, mean, widest, _ = so_far
    return mean, paths.total[horizon % 2, :count].copy(), paths.chance[horizon % 2, :count].copy(), widest


@kernel
def _follow(
    model: Dynamics,
    table: BudgetTable,
    column: int,
    sign: float,
    aversion: float,
    paths: Paths,
    steps: tuple[int, int],
    so_far: tuple[int, float, float, float],
) -> tuple[int, float, float, float]:
    graph, size, horizon = model.graph, model.row.shape[1], len(table.action)
    slot, where, chance, total = paths
    count, mean, widest, weight = so_far
    for step in range(steps[0], steps[1]):
        now, later, found = step & 1, 1 - (step & 1), 0
        for i in range(count):
            state, budget = where[now, i, 0], where[now, i, 1]
            row = _row(model, table, step, state, budget) if state < size else -1
            begin, end = (graph.first_outcome[row], graph.first_outcome[row + 1]) if row >= 0 else (-1, 0)
            for outcome in range(begin, end):
                arrival, left, mass, gained = size, budget, chance[now, i], total[now, i]
                if row >= 0:
                    arrival = np.int64(graph.successor[outcome]) if step + 1 < horizon else size
                    left = spend(table.grid, budget, weight * model.values[outcome, table.grid.column])
                    mass *= graph.probability[outcome]
                    gained += weight * sign * model.values[outcome, column]
                    mean += mass * weight * graph.reward[outcome]
                j = slot[arrival, left]
                if j >= 0:
                    widest = max(widest, abs(gained - total[later, j]))
                    total[later, j] = _pooled(total[later, j], chance[later, j], gained, mass, aversion)
                    chance[later, j] += mass
                elif mass > 0:
                    where[later, found, 0], where[later, found, 1] = arrival, left
                    slot[arrival, left], chance[later, found], total[later, found] = found, mass, gained
                    found += 1
        for i in range(found):
            slot[where[later, i, 0], where[later, i, 1]] = -1
        count, weight = found, weight * model.discount
    return count, mean, widest, weight
