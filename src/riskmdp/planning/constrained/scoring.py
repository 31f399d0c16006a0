"""What a policy achieves within a horizon, by carrying the true totals forward beside its memory."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskmdp.measures.mean import Mean
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.planning import product
from riskmdp.planning.constrained.constraints import Constraint
from riskmdp.planning.constrained.criteria import criteria_for
from riskmdp.policies.binding import Binding
from riskmdp.policies.policy import Policy

_MOST_HISTORIES = 20_000


class Score(NamedTuple):
    value: float
    """The mean return, or total cost."""
    levels: list[float]
    atoms: list[tuple[np.ndarray, np.ndarray]]
    """The values and probabilities of each constraint's total, as the user gave the signal."""


def score(mdp: MDP, policy: Policy, constraints: Sequence[Constraint]) -> Score:
    """Exact up to 20,000 distinct histories a step. Beyond that, those with near totals are merged at their mean."""
    # On this copy, what a move pays is the index of its outcome, from 1.
    indexed = copy.copy(mdp)
    indexed.process = mdp.process.paying(np.arange(1.0, len(mdp.outcomes.state) + 1))
    binding, value = Binding(indexed, policy), 0.0
    pairs, chance = product.opening(binding)
    names = [each.signal(mdp) for each in constraints]
    live = {name: (chance, np.arange(len(pairs)), np.zeros(len(pairs))) for name in names}
    ended: dict[str, list] = {name: [] for name in names}
    gains = {name: np.append(0.0, mdp.signal(name)) for name in (mdp.pays, *names)}
    for step in range(mdp.horizon or 0):
        moves, worth = product.moves(binding, pairs, step), mdp.discount**step
        first, flow = np.searchsorted(moves.which, np.arange(len(pairs) + 1)), chance[moves.which] * moves.probability
        outcome = moves.reward.astype(np.int64)
        value += worth * (flow @ gains[mdp.pays][outcome])
        pairs, arrival = np.unique(np.append(product.END, moves.pair), return_inverse=True)
        pairs, arrival, chance = pairs[1:], arrival[1:] - 1, np.bincount(arrival[1:], flow)[1:]
        for name, (mass, at, total) in live.items():
            which, move = ragged.members(first, at)
            total = total[which] + worth * gains[name][outcome[move]]
            mass, at, total = _merged(mass[which] * moves.probability[move], arrival[move], total)
            over = np.searchsorted(at, 0)
            ended[name].append((mass[:over], total[:over]))
            live[name] = mass[over:], at[over:], total[over:]
        if not len(pairs):
            break
    atoms, levels = [], []
    for name, criterion in zip(names, criteria_for(mdp, Mean(), constraints)[1:], strict=True):
        mass, total = ragged.pooled(*map(np.concatenate, zip(*ended[name], strict=True)))
        order = slice(None, None, int(criterion.sign))
        atoms.append((total, mass))
        levels.append(criterion.sign * criterion.level(criterion.sign * total[order], mass[order]))
    return Score(float(value), levels, atoms)


def _merged(mass: np.ndarray, at: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Histories sorted by where they are, with those made one whose totals agree to 12 digits."""
    # Small whole numbers sort in one pass, which makes this several times quicker than lexsort.
    order = np.argsort(total)
    order = order[np.argsort((at + 1).astype(np.min_scalar_type(at.max(initial=0) + 1))[order], kind="stable")]
    order = order[mass[order] > 0]
    mass, at, total = mass[order], at[order], total[order]
    begins = np.ones(len(at), bool)
    begins[1:] = (at[1:] != at[:-1]) | (total[1:] - total[:-1] > 1e-12 * np.abs(total[1:]))
    starts = np.flatnonzero(begins)
    if len(starts) <= _MOST_HISTORIES:
        return np.add.reduceat(mass, starts), at[starts], total[starts]
    stride = -(-len(starts) // _MOST_HISTORIES)
    starts = np.union1d(starts[::stride], ragged.run_starts(at))
    pooled = np.add.reduceat(mass, starts)
    return pooled, at[starts], np.add.reduceat(mass * total, starts) / pooled
