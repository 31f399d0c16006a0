"""The process that is left once a policy without memory has made every choice."""

from dataclasses import replace

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.policies.binding import Binding
from riskmdp.runtime import memory


def chain(binding: Binding) -> tuple[Process, np.ndarray]:
    """One row per node, which holds the policy's coin flips too; and the states whose values it defines."""
    process = binding.mdp.process
    layers = (process.horizon or 1) if binding.by_step else 1
    per_state = len(binding.policy.decisions.action) / (binding.policy.horizon or 1) / len(binding.policy.states)
    per_row = len(process.graph.reward) / len(process.graph.mean_reward)
    memory.require(
        80 * layers * process.size * per_state * per_row, "Following this policy at every step", "Shorten the horizon."
    )
    step, state = np.divmod(np.arange(layers * process.size), process.size)
    followed = binding.outcomes(state, step, np.zeros(len(state)))
    sizes = np.bincount(followed.situation, minlength=len(state))
    graph = Graph.of(
        ragged.offsets(sizes > 0),
        ragged.offsets(sizes[sizes > 0]),
        process.graph.successor[followed.outcome],
        followed.probability,
        process.graph.reward[followed.outcome],
    )
    left = replace(process, graph=graph)
    if not followed.stuck.any():
        return left, np.ones(process.size, bool)
    return left, _reached(binding, left, followed.stuck.reshape(layers, -1))


def _reached(binding: Binding, process: Process, stuck: np.ndarray) -> np.ndarray:
    """For a policy with gaps: refuse it if it can fall into one, and give the states known to be clear."""
    seen = np.zeros(process.size + 1, bool)
    seen[-1] = True
    frontier, step = process.start, 0
    while len(frontier) and step != process.horizon:
        for state in frontier[stuck[min(step, len(stuck) - 1), frontier]][:1]:
            raise binding.refusal(state, step)
        if not binding.by_step:
            seen[frontier] = True
        graph = process.at(step)
        outcomes = ragged.members(graph.first_outcome, ragged.members(graph.first_row, frontier)[1])[1]
        following = np.unique(graph.successor[outcomes]).astype(np.int64)
        frontier, step = following[~seen[following]], step + 1
    if process.horizon is not None:
        seen[:] = False
        seen[process.start] = True
    return seen[:-1] | binding.mdp.is_terminal
