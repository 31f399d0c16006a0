"""A study's tasks as one list of outcomes, with a copy of each for every step of a horizon."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskmdp.model import ragged
from riskmdp.model.labels import Labels
from riskmdp.model.mdp import MDP
from riskmdp.runtime import memory


class Board(NamedTuple):
    """A node is a task, step and state with actions. Nodes own rows, one per action, and rows own outcomes."""

    first_row: np.ndarray
    action: np.ndarray
    first_outcome: np.ndarray
    probability: np.ndarray
    successor: np.ndarray
    """A node, or -1 for the end of the episode."""


class Tasks:
    """`mdps` holds each condition's task, or one task under None."""

    def __init__(self, mdps: Mapping[Hashable, MDP]) -> None:
        self.mdps, self.conditions = list(mdps.values()), Labels(mdps, "condition")
        self.by_condition = None not in mdps
        self.states = Labels(dict.fromkeys(state for mdp in self.mdps for state in mdp.states), "state")
        self.actions = Labels(dict.fromkeys(a for mdp in self.mdps for a in mdp.action_labels.values), "action")
        self.state_codes = [self.states.codes_of(mdp.state_labels) for mdp in self.mdps]
        self.horizons = np.array([mdp.horizon or 0 for mdp in self.mdps])
        self.typical_reward = max(mdp.process.typical_reward for mdp in self.mdps) or 1.0
        size = sum(len(mdp.outcomes.state) * _copies(mdp) for mdp in self.mdps)
        memory.require(200 * size, "Laying out the task's steps", "Shorten the horizon.")

        outcomes = pd.concat(map(self._unrolled, range(len(self.mdps))), ignore_index=True)
        task, step, state, action = (outcomes[name].to_numpy() for name in ("task", "step", "state", "action"))
        self.next_state, self.paid, self.terminal = (outcomes[x].to_numpy() for x in ("next_state", "paid", "terminal"))
        rows, nodes = ragged.run_starts(task, step, state, action), ragged.run_starts(task, step, state)
        self.node_task, self.node_step, self.node_state = task[nodes], step[nodes], state[nodes]
        self.row_sign = np.array([mdp.sign for mdp in self.mdps])[task[rows]]
        first_row = np.append(np.searchsorted(rows, nodes), len(rows))
        self.row_node = ragged.owners(first_row)
        self._node_keys = self._node_key(task[nodes], step[nodes], state[nodes])
        self.board = Board(
            first_row,
            action[rows].astype(np.int64),
            np.append(rows, len(task)),
            outcomes["probability"].to_numpy(copy=True),
            np.where(outcomes["ends"], -1, self.node(task, step + 1, self.next_state)),
        )

    def _unrolled(self, task: int) -> pd.DataFrame:
        mdp = self.mdps[task]
        outcomes, states = mdp.outcomes, self.state_codes[task]
        columns = {
            "state": states[outcomes.state],
            "action": self.actions.codes_of(mdp.action_labels)[outcomes.action],
            "next_state": states[outcomes.next_state],
            "probability": outcomes.probability,
            "paid": outcomes.signals[mdp.pays],
            "terminal": outcomes.terminal,
            "ends": mdp.process.graph.successor == mdp.process.size,
        }
        step = (np.arange(_copies(mdp))[:, None] + outcomes.step).ravel()
        return pd.DataFrame({"task": task, "step": step} | {x: np.tile(columns[x], _copies(mdp)) for x in columns})

    def _node_key(self, task: np.ndarray, step: np.ndarray, state: np.ndarray) -> np.ndarray:
        layer = np.minimum(step, self.horizons[task])
        return (layer * len(self.mdps) + task) * len(self.states) + state

    def node(self, task: np.ndarray, step: np.ndarray, state: np.ndarray) -> np.ndarray:
        """-1 where there is none. Steps count from 0, and matter only with a horizon."""
        return _position(self._node_keys, self._node_key(task, step, state), state >= 0)

    def row(self, node: np.ndarray, action: np.ndarray) -> np.ndarray:
        """-1 where the action is not open."""
        size = len(self.actions)
        return _position(self.row_node * size + self.board.action, node * size + action, (node >= 0) & (action >= 0))

    def labelled(self, nodes: np.ndarray) -> dict[str, np.ndarray]:
        """Columns that name some nodes."""
        columns = {"condition": take(self.conditions, self.node_task[nodes])} if self.by_condition else {}
        return columns | {"state": take(self.states, self.node_state[nodes])}


def take(labels: Labels, codes: np.ndarray) -> np.ndarray:
    return labels.index.to_numpy()[codes]


def _position(keys: np.ndarray, wanted: np.ndarray, valid: np.ndarray) -> np.ndarray:
    order = np.argsort(keys, kind="stable")
    found = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(valid & (keys[found] == wanted), found, -1)


def _copies(mdp: MDP) -> int:
    return (mdp.horizon or 1) // mdp.process.layers


def steps_and_rows(mdp: MDP) -> tuple[np.ndarray, np.ndarray]:
    """For each of a task's rows on the board, its step and its row in the task's own graph."""
    graph, copies = mdp.process.graph, _copies(mdp)
    layer = ragged.owners(graph.first_row) // mdp.process.size
    return (np.arange(copies)[:, None] + layer).ravel(), np.tile(np.arange(len(layer)), copies)
