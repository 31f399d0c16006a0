"""The process that is left once a policy has made every choice."""

from dataclasses import dataclass, replace

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.policies.binding import Binding
from riskmdp.runtime import memory


@dataclass(frozen=True, eq=False)
class Chain:
    """A row for each piece of the policy, with its coin flips among the outcomes.

    Without memory, that is one row per node. Where the policy cannot act, the row ends the episode.
    """

    binding: Binding
    process: Process
    edge: np.ndarray
    """The least budget at which each row is taken."""
    stuck: np.ndarray
    """Whether the policy lacks, at each row, an action that the model allows."""

    @classmethod
    def of(cls, binding: Binding) -> "Chain":
        policy, process, graph = binding.policy, binding.mdp.process, binding.mdp.process.graph
        layers = (process.horizon or policy.horizon or 1) if binding.by_step else 1
        choices = len(policy.decisions.action) * layers / (policy.horizon or 1)
        size = 100 * choices * len(graph.reward) / len(graph.mean_reward)
        memory.require(size, "Following this policy at every step", "Shorten the horizon.")

        step, state = np.divmod(np.arange(layers * process.size), process.size)
        node, piece = ragged.members(policy.first_piece, policy.node(np.maximum(binding.own_state[state], 0), step))
        model_node = binding.node(state, step)[node]
        row, choice = ragged.members(policy.first_choice, piece)
        taken = np.where(binding.own_state[state[node[row]]] < 0, -1, binding.rows(model_node[row], choice))
        idle = np.bincount(row, taken < 0) > 0
        begin = np.where(idle[row], -1, graph.first_outcome[taken])
        which, outcome = ragged.spans(begin, np.where(idle[row], 0, graph.first_outcome[taken + 1]))
        acts = outcome >= 0
        left = Graph.of(
            ragged.offsets(np.bincount(node)),
            ragged.offsets(np.bincount(row[which])),
            np.where(acts, graph.successor[outcome], process.size),
            policy.weight[choice[which]] * np.where(acts, graph.probability[outcome], 1),
            np.where(acts, graph.reward[outcome], 0),
        )
        edge = policy.decisions.edge[piece] if policy.budget else np.full(len(piece), -np.inf)
        stuck = idle & (np.diff(graph.first_row) > 0)[model_node]
        return cls(binding, replace(process, graph=left, inherited_reward=process.typical_reward), edge, stuck)

    def refuse_if_stuck(self, rows: np.ndarray, states: np.ndarray, step: int) -> None:
        for state in states[self.stuck[rows]][:1]:
            raise self.binding.refusal(state, step)

    def defined(self) -> np.ndarray:
        """The states whose values are known. A policy with gaps is refused if the start can reach one."""
        process = self.process
        seen = np.full(process.size + 1, not self.stuck.any())
        seen[-1] = True
        frontier, step = process.start[~seen[process.start]], 0
        while len(frontier) and step != process.horizon:
            graph = process.at(step)
            self.refuse_if_stuck(graph.first_row[frontier], frontier, step)
            seen[frontier] = not self.binding.by_step
            following = np.unique(graph.successor[ragged.members(graph.first_outcome, graph.first_row[frontier])[1]])
            frontier, step = following[~seen[following]].astype(np.int64), step + 1
        if process.horizon is not None and self.stuck.any():
            seen = np.isin(np.arange(process.size + 1), process.start)
        return seen[:-1] | self.binding.mdp.is_terminal
