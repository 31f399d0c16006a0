"""The planners' Q-values for each of a task's rows on the board."""

from itertools import pairwise
from typing import Any

import numpy as np

from riskmdp.errors import NotConverged
from riskmdp.fitting.known.agents import GUIDES, Curves
from riskmdp.fitting.known.tasks import Tasks, steps_and_rows
from riskmdp.measures.cvar import CVaR
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.model.process import Graph
from riskmdp.planning import nested, sweeps
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.levels import merge
from riskmdp.planning.levels.plan import LEVELS, Plan, plan
from riskmdp.runtime import memory
from riskmdp.runtime.jit import kernel

_WORK_PER_CALL = 2e7
_TIED = 1e-4
# Q jumps at level 0, so rounding must not lift a level off it.
_ROUNDED_ZERO = 1e-11
_GUIDED = (np.arange(GUIDES + 1) / GUIDES) ** 2 * (1 - 1e-12)


def nested_scores(mdp: MDP, tail: float) -> np.ndarray:
    process, measure = mdp.process, CVaR(tail)
    backups = Backups(process, measure)
    if process.horizon is None:
        tolerance = Tolerance(None, 1e-6, process.typical_reward)
        found = nested.solve(process, measure, tolerance)
        if not tolerance.met(found.low, found.high):
            raise NotConverged(f"The task's values at tail {tail:g} did not converge. Lower its discount.")
        return backups.scores(found.low_by_state)
    scores = np.empty((len(process.graph.first_outcome) - 1) * process.horizon // process.layers)
    values, end, batch = np.zeros(process.size + 1), len(scores), 1 + int(_WORK_PER_CALL / backups.work)
    for done in range(process.horizon, 0, -batch):
        layers = np.arange(done - 1, max(done - batch, 0) - 1, -1) % process.layers
        end = _back_through(
            process.graph, layers, backups.rule, backups.formula, values, scores[:end], backups.scratch()
        )
    return scores


@kernel
def _back_through(
    graph: Graph,
    layers: np.ndarray,
    rule: sweeps.Rule,
    formula: Any,
    values: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Score the layers' rows, filling `scores` from its end. Returns how many places are left."""
    size, end = len(values) - 1, len(scores)
    for layer in layers:
        first_row = graph.first_row[layer * size :]
        own = scores[end - (first_row[size] - first_row[0]) : end]
        sweeps.score_rows(graph, first_row[0], rule, formula, values, own, scratch)
        for state in range(size):
            values[state] = -np.inf if first_row[state] < first_row[state + 1] else 0.0
            for row in range(first_row[state], first_row[state + 1]):
                values[state] = max(values[state], own[row - first_row[0]])
        end -= len(own)
    return end


def typical_stake(tasks: Tasks) -> float:
    """The median of what a risk-neutral agent loses by a wrong choice. It sets the scale of the softmax."""
    scores = np.concatenate([nested_scores(mdp, 1.0) for mdp in tasks.mdps])
    losses = np.maximum.reduceat(scores, tasks.board.first_row[:-1])[tasks.row_node] - scores
    losses = losses[losses > _TIED * tasks.typical_reward]
    return float(np.median(losses)) if len(losses) else tasks.typical_reward


def fixed_scores(mdp: MDP, tail: float) -> np.ndarray:
    found = plan(mdp.process, fixed=tail)
    step, row = steps_and_rows(mdp)
    return np.concatenate([found.scores(step[part], row[part], tail) for part in _parts(_atoms_in(mdp, row))])


def level_curves(mdps: list[MDP]) -> Curves:
    """pCVaR's backup of every row at each of its kinks, between which interpolation is exact."""
    sizes = [_atoms_in(mdp, steps_and_rows(mdp)[1]) for mdp in mdps]
    entries = sum((size**2 / len(LEVELS) + GUIDES / 3).sum() for size in sizes)
    memory.require(30 * entries, "Tabulating the risk levels", "Use a shorter horizon or fewer outcomes per action.")
    pieces = []
    for mdp, size in zip(mdps, sizes, strict=True):
        found, (step, row) = plan(mdp.process, relative=1e-10), steps_and_rows(mdp)
        pieces += [_tabulated(found, step[part], row[part]) for part in _parts(size**2)]
    at_zero, knots, knot, total, guide, nexts, next_level = map(np.concatenate, zip(*pieces, strict=True))
    return Curves(at_zero, ragged.offsets(knots), knot, total, guide, ragged.offsets(nexts), next_level)


def _atoms_in(mdp: MDP, row: np.ndarray) -> np.ndarray:
    return np.diff(mdp.process.graph.first_outcome)[row] * len(LEVELS)


def _parts(work: np.ndarray) -> list[slice]:
    """Runs of rows that are short enough for Ctrl-C to wait for."""
    edges = np.append(ragged.run_starts(np.cumsum(work) // _WORK_PER_CALL), len(work))
    return [slice(*pair) for pair in pairwise(edges)]


def _tabulated(found: Plan, step: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, ...]:
    graph, grid = found.process.graph, found.grid
    width, knots = np.diff(graph.first_outcome)[row], []
    for when, each, size in zip(np.minimum(step + 1, len(found.by_step) - 1), row, width, strict=True):
        atoms = np.empty((size, len(grid.widths)))
        merge.load(graph, each, grid, found.by_step[when], atoms)
        masses = np.outer(graph.probability[graph.first_outcome[each] :][:size], grid.widths)
        inner = np.cumsum(masses.ravel()[np.argsort(atoms, axis=None, kind="stable")])[:-1]
        knots.append(np.unique([0.0, *inner[inner < 1], 1.0]))
    counts, knot = np.array([len(each) for each in knots]), np.concatenate(knots)
    guide = np.array([np.searchsorted(each[1:], _GUIDED) for each in knots], np.uint32)
    owner = ragged.owners(ragged.offsets(counts))
    scores, next_level = found.scores(step[owner], row[owner], knot), found.next_levels(step[owner], row[owner], knot)
    outcome = ragged.members(ragged.offsets(width), owner)[1]
    next_level = np.where(next_level < _ROUNDED_ZERO, 0.0, next_level)[np.argsort(outcome, kind="stable")]
    return scores[knot == 0], counts, knot, knot * scores, guide, np.repeat(counts, width), next_level
