"""From a `Policy` to tables over budgets, which are quicker to play and score, and back."""

from typing import Any

import numpy as np

from riskmdp.learning.budgets import BudgetTable, Grid
from riskmdp.learning.protocol import Mixture, Task
from riskmdp.policies import stepping
from riskmdp.policies.policy import Policy
from riskmdp.policies.totals import Pieces, Totals, Track, decisions

_MOST_ENTRIES = 3e6


def as_tables(task: Task, policy: Policy) -> Policy | BudgetTable | Mixture:
    """Tables that act as a planner's policy does wherever its model can go; or the policy, if no small ones do."""
    rules, memory, shape = policy.decisions, policy.memory, task.allowed.shape[:2]
    if len(rules.weight) or policy.horizon != task.horizon:
        return policy
    if memory is None:
        return BudgetTable(rules.action.reshape(*shape, 1))
    if not isinstance(memory, Totals) or len(memory.tracks) > 1:
        return policy
    grid, point, points = Grid(), np.zeros(1, np.int64), 1
    for track in memory.tracks:
        # Room for totals that the planner's model could not reach.
        half, points = 2 * int(np.abs(track.points).max()) + 1, len(track.points)
        if track.rounding != "nearest" or task.discount < 1 or 2 * half * shape[0] * shape[1] > _MOST_ENTRIES:
            return policy
        grid = Grid(float(track.cell), 2 * half + 1, task.signals.index(track.signal), float(track.sign))
        point = track.nearest(half - np.arange(grid.size))
    node, mode = np.divmod(np.arange(shape[0] * shape[1] * len(memory.chances) * points), len(memory.chances) * points)
    stepping.find_pieces(rules.first_piece, rules.edge, node, mode.astype(float), piece := np.empty_like(node))
    action = rules.action[piece].reshape(*shape, -1, points)
    tables = [BudgetTable(action[:, :, i].take(point, 2), grid.size // 2, grid) for i in range(len(memory.chances))]
    return Mixture(tables, memory.chances.tolist())


def as_plain_policy(task: Task, plan: Any) -> Any:
    """A `Policy`, unless the plan mixes more than tables on one grid."""
    if isinstance(plan, Policy):
        return plan
    if not isinstance(plan, Mixture):
        if plan.grid.size == 1:
            action = stepping.Decisions.of(plan.action.ravel())
            return Policy(task.states, task.actions, action, task.horizon, sign=task.sign)
        plan = Mixture([plan], [1.0])
    tables, weights = zip(*(pair for pair in zip(plan.policies, plan.weights, strict=True) if pair[1] > 0), strict=True)
    if not all(isinstance(table, BudgetTable) and table.grid == tables[0].grid for table in tables):
        return Mixture([as_plain_policy(task, part) for part in tables], weights)
    grid, size = tables[0].grid, tables[0].grid.size
    gained = np.arange(size) - size // 2
    by_total = [table.action.reshape(-1, size)[:, np.clip(table.start - gained, 0, size - 1)] for table in tables]
    rules = decisions([Pieces.of(np.hstack(by_total), np.arange(len(tables) * size))])
    tracks = [Track(task.signals[grid.column], grid.sign, grid.spacing, "up", gained.astype(float))] * (size > 1)
    memory = Totals.of(tracks, task.discount ** np.arange(task.horizon), weights)
    return Policy(task.states, task.actions, rules, task.horizon, memory, task.sign)
