"""The nodes that a nested or risk-level backup runs over: (state, level), with the step if there is a horizon."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import TooLarge
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.model.process import Graph
from riskmdp.planning.backups import Backups
from riskmdp.planning.levels import nodes
from riskmdp.planning.levels.labelled import by_state
from riskmdp.planning.levels.merge import Grid, Work
from riskmdp.planning.levels.plan import require_end
from riskmdp.planning.levels.vertices import Search
from riskmdp.policies import stepping
from riskmdp.policies.binding import Binding
from riskmdp.policies.levels import between
from riskmdp.policies.policy import Policy
from riskmdp.runtime import memory


def finished(done: int) -> int:
    """The count that a kernel over nodes returns, unless it gave up."""
    if done < 0:
        raise TooLarge(
            "Under a policy that differs by level, a state has too many outcomes for the search over next levels. "
            "Use fewer levels, or a nested objective."
        )
    return done


class Space:
    """With a horizon, each step has its own copy of the states: here a state is `step * states + state`.

    A node is `state * width + column`. A nested measure has one column; risk levels have one for each level.
    """

    def __init__(self, mdp: MDP, measure: Measure | None = None, levels: np.ndarray | None = None) -> None:
        require_end(mdp.process)
        self.mdp, self.measure, self.levels = mdp, measure or CVaR(0), levels
        self.width, steps = 1 if levels is None else len(levels), mdp.horizon or 1
        self.size, self.duration = steps * mdp.process.size, mdp.process.duration
        needed = steps * (mdp.process.outcomes_per_step + mdp.process.size) * (100 + 60 * self.width)
        memory.require(needed, "A table over every state, step and level", "Use fewer levels or a shorter horizon.")
        self.graph, self.model_row, self.model_outcome, self.twin = _unrolled(mdp, self.size)
        backups = Backups(mdp.process, self.measure)
        room = max(int(np.diff(self.graph.first_outcome[self.graph.first_row]).max()), len(mdp.process.start))
        grid = Grid.of(np.ones(1) if levels is None else levels, mdp.discount)
        self.formula = backups.formula
        self.tools = nodes.Tools(
            backups.rule, np.empty((3, room)), grid, Work.of(room, self.width), Search.of(room, self.width)
        )

    @cached_property
    def row_state(self) -> np.ndarray:
        return ragged.owners(self.graph.first_row)

    @cached_property
    def readers(self) -> tuple[np.ndarray, np.ndarray]:
        """For each state, as a ragged list, the states that can lead to it."""
        state = self.row_state[ragged.owners(self.graph.first_outcome)]
        pairs = np.sort(self.graph.successor.astype(np.int64) * self.size + state)
        read, reader = np.divmod(pairs[ragged.run_starts(pairs)], self.size)
        return np.searchsorted(read, np.arange(self.size + 1)), np.ascontiguousarray(reader)

    def place(self, node: int) -> tuple[slice, int]:
        """A node's part of a table of rows x columns."""
        state, column = divmod(node, self.width)
        return slice(self.graph.first_row[state], self.graph.first_row[state + 1]), column

    def nodes_of(self, states: np.ndarray) -> np.ndarray:
        return states if self.width == 1 else (states[:, None] * self.width + np.arange(self.width)).ravel()

    def labelled(self, chosen: np.ndarray) -> dict[str, Any]:
        """The step, state and level of some nodes, as far as the space has them."""
        state, column = np.divmod(chosen, self.width)
        step, own = np.divmod(state, self.mdp.process.size)
        return {
            **({} if self.mdp.horizon is None else {"step": step}),
            "state": self.mdp.state_labels.index.to_flat_index()[own],
            **({} if self.levels is None else {"level": self.levels[column]}),
        }

    def by_state(self, values: np.ndarray) -> pd.Series | pd.DataFrame:
        table = by_state(self.mdp, values)
        if self.levels is None:
            return table[0].rename("value")
        return table.set_axis(pd.Index(self.levels, name="level"), axis=1)

    def zeros(self) -> np.ndarray:
        """Values for each state, and for the end."""
        return np.zeros((self.size + 1, self.width))

    def improve(self, states: np.ndarray, values: np.ndarray, best: np.ndarray, weights: np.ndarray) -> None:
        """Write these states' best Q-values, and equal weights on the rows that reach them."""
        tie = 1e-12 * self.mdp.process.typical_reward
        while len(states):
            done = nodes.improve(self.graph, states, self.tools, self.formula, values, tie, best, weights)
            states = states[finished(done) :]

    def weights_of(self, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
        """The chance that a policy takes each row at each level, and the states in which it has no action."""
        binding, decisions, process = Binding(self.mdp, policy), policy.decisions, self.mdp.process
        state, column = np.divmod(np.arange(self.size * self.width), self.width)
        step, own = np.divmod(state, process.size)
        model_node, own = binding.node(own, step), binding.own_state[own]
        piece, own_node = np.empty(len(state), np.int64), policy.node(np.maximum(own, 0), step)
        stepping.find_pieces(decisions.first_piece, decisions.edge, own_node, column.astype(float), piece)
        node, choice = ragged.members(policy.first_choice, piece)
        rows = np.where(own[node] < 0, -1, binding.rows(model_node[node], choice))
        weights, stuck = np.zeros((len(self.model_row), self.width)), np.unique(state[node[rows < 0]])
        node, choice, rows = node[rows >= 0], choice[rows >= 0], rows[rows >= 0]
        rows += self.graph.first_row[state[node]] - process.graph.first_row[model_node[node]]
        np.add.at(weights, (rows, column[node]), policy.weight[choice])
        return weights, stuck[np.diff(self.graph.first_row)[stuck] > 0]

    def start(self, values: np.ndarray, column: int) -> tuple[float, np.ndarray]:
        """The value of the start at a level, and its distorted probabilities. Its own chances count as risk."""
        start, chance = self.mdp.process.start, self.mdp.process.start_probability
        if len(start) == 1:
            return values[start[0], column], chance
        first_outcome = np.append(np.zeros(2 * column + 1, np.int64), len(start))
        draw = Graph.of(first_outcome, first_outcome, start, chance, np.zeros(len(start)))
        rule, grid = self.tools.rule._replace(discount=1.0), self.tools.grid._replace(discount=1.0)
        tools, value, distorted = self.tools._replace(rule=rule, grid=grid), np.empty(1), np.empty(len(start))
        finished(nodes.distort(draw, np.array([column]), tools, self.formula, values, value, distorted))
        return value[0], distorted

    def spread(self, state: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masses at levels off the grid, shared between two nodes each as equation 12 shares them: (nodes, masses)."""
        if self.levels is None:
            return state[:, None], mass[:, None]
        below, share = between(self.levels, level)
        upper = np.divide(share * self.levels[below + 1], level, out=np.zeros(len(level)), where=level > 0).clip(0, 1)
        return (state * self.width + below)[:, None] + (0, 1), mass[:, None] * np.stack([1 - upper, upper], 1)


def _unrolled(mdp: MDP, size: int) -> tuple[Graph, np.ndarray, np.ndarray, np.ndarray]:
    """The graph, the model's own rows and outcomes for its rows and outcomes, and each outcome's twin.

    Outcomes with the same next state, ending and reward share a twin, and within a row they become one.
    """
    process, graph = mdp.process, mdp.process.graph
    state, row = ragged.members(graph.first_row, np.arange(size) % (len(graph.first_row) - 1))
    which, outcome = ragged.members(graph.first_outcome, row)
    successor = graph.successor[outcome].astype(np.int64)
    later = successor + (state[which] // process.size + 1) * process.size * (process.horizon is not None)
    successor = np.where(successor == process.size, size, np.minimum(later, size))
    keys = graph.reward[outcome], successor, mdp.outcomes.next_state[outcome]
    order, twin = np.lexsort(keys), np.empty(len(outcome), np.int64)
    twin[order] = ragged.owners(np.append(ragged.run_starts(*(key[order] for key in keys)), len(order)))
    _, kept, pool = np.unique(which * len(twin) + twin, return_index=True, return_inverse=True)
    unrolled = Graph.of(
        ragged.offsets(np.bincount(state, minlength=size)),
        ragged.offsets(np.bincount(which[kept])),
        successor[kept],
        np.bincount(pool, graph.probability[outcome]),
        graph.reward[outcome[kept]],
    )
    return unrolled, row, outcome[kept], twin[kept]
