"""Policies from tables of chances over a space's rows."""

from dataclasses import replace

import numpy as np

from riskmdp.model import ragged
from riskmdp.planning.levels.mixture import Mixture
from riskmdp.planning.levels.space import Space
from riskmdp.policies.levels import Levels
from riskmdp.policies.plain import from_rows
from riskmdp.policies.policy import Policy


def acting(space: Space, weights: np.ndarray) -> Policy:
    """A piece for each node. With risk levels, it still needs the memory that `holding` gives it."""
    row, column = np.nonzero(weights)
    idle = space.nodes_of(np.flatnonzero(np.diff(space.graph.first_row) == 0))
    node = np.append(space.row_state[row] * space.width + column, idle)
    order, parts = np.argsort(node, kind="stable"), dict[str, np.ndarray]()
    if len(node) > space.size * space.width:
        chance = np.append(weights[row, column], np.ones(len(idle)))
        parts |= {"first_choice": ragged.offsets(np.bincount(node)), "weight": chance[order]}
    if space.levels is not None:
        edges = np.append(-np.inf, np.arange(1, space.width))
        parts |= {"first_piece": np.arange(space.size + 1) * space.width, "edge": np.tile(edges, space.size)}
    rows = np.append(space.model_row[row], np.full(len(idle), -1))[order]
    return from_rows(space.mdp, rows, space.mdp.horizon, **parts)


def holding(mixture: Mixture, values: np.ndarray) -> Policy:
    """The policy that carries its level from step to step, beginning at level 1."""
    space, moves = mixture.space, mixture.transitions(values)
    assert space.levels is not None
    mdp, states = space.mdp, space.mdp.process.size
    going = np.flatnonzero(space.graph.successor[moves.outcome] < space.size)
    outcome = space.model_outcome[moves.outcome[going]]
    key = moves.node[going] * states + mdp.outcomes.next_state[outcome]
    order = np.argsort(key, kind="stable")
    paid, next_level = mdp.outcomes.signals[mdp.pays][outcome[order]], moves.next_level[going[order]]
    memory = Levels(space.levels, np.ones(states), mdp.horizon or 1, key[order], paid, next_level)
    return replace(acting(space, mixture.weights), memory=memory)


def beginning(policy: Policy, space: Space, values: np.ndarray, column: int, **rates: float) -> Policy:
    """A policy from `holding`, made to begin at a level. The luck of a random start moves the level too."""
    assert isinstance(policy.memory, Levels)
    process, level = space.mdp.process, policy.memory.levels[column]
    memory = replace(policy.memory, opening=np.full(process.size, level), **rates)  # type: ignore[arg-type]
    proposed = np.minimum(level * space.start(values, column)[1] / process.start_probability, 1.0)
    memory.opening[process.start] = memory.moved(level, proposed)
    return replace(policy, memory=memory)
