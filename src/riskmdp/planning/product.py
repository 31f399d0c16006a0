"""A policy with finite memory, run on a model: a chain over the pairs of mode and state that can be reached."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.policies import stepping
from riskmdp.policies.binding import Binding
from riskmdp.policies.modes import Draws, Modes, Seen
from riskmdp.runtime import memory, progress

END = -1


class Moves(NamedTuple):
    """What can follow some pairs. A pair is `mode * states + state`, or END."""

    which: np.ndarray
    pair: np.ndarray
    probability: np.ndarray
    reward: np.ndarray


def opening(binding: Binding) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that an episode can begin in, and their chances."""
    process, modes = binding.mdp.process, binding.policy.memory
    if not isinstance(modes, Modes):
        return process.start, process.start_probability
    which, mode, chance = modes.begin(np.maximum(binding.own_state[process.start], 0))
    return mode.astype(np.int64) * process.size + process.start[which], chance * process.start_probability[which]


def moves(binding: Binding, pairs: np.ndarray, step: int) -> Moves:
    """One step from each pair, with the policy's coin flips among the outcomes."""
    mdp, policy, size = binding.mdp, binding.policy, binding.mdp.process.size
    graph, decisions = mdp.process.graph, policy.decisions
    mode, state = np.divmod(pairs, size)
    own, node, piece = binding.own_state[state], binding.node(state, step), np.empty(len(pairs), np.int64)
    own_node = policy.node(np.maximum(own, 0), step)
    stepping.find_pieces(decisions.first_piece, decisions.edge, own_node, mode.astype(float), piece)
    acting = graph.first_row[node + 1] > graph.first_row[node]
    origin, choice = np.arange(len(pairs)), piece
    if len(decisions.weight):
        origin, choice = ragged.members(decisions.first_choice, piece)
    origin, choice = origin[acting[origin]], choice[acting[origin]]
    rows = binding.rows(node[origin], choice)
    for stuck in origin[(rows < 0) | (own[origin] < 0)][:1]:
        raise binding.refusal(state[stuck], step)

    taken, outcome = ragged.members(graph.first_outcome, rows)
    origin, choice = origin[taken], choice[taken]
    probability = graph.probability[outcome] * (decisions.weight[choice] if len(decisions.weight) else 1.0)
    following = graph.successor[outcome].astype(np.int64)
    going = np.flatnonzero((following < size) & (step + 1 != mdp.horizon))
    draws = Draws.certain(mode[origin[going]])
    if isinstance(policy.memory, Modes) and len(going):
        signals = {name: values[outcome[going]] for name, values in mdp.outcomes.signals.items()}
        arrival = np.maximum(binding.own_state[following[going]], 0)
        steps, action = np.full(len(going), step), decisions.action[choice[going]]
        draws = policy.memory.after(Seen(draws.mode, steps, own[origin[going]], action, arrival, signals))
    on, over, idle = going[draws.which], np.delete(np.arange(len(outcome)), going), np.flatnonzero(~acting)
    onward = draws.mode.astype(np.int64) * size + following[on]
    parts = zip(
        Moves(origin[on], onward, probability[on] * draws.probability, graph.reward[outcome[on]]),
        Moves(origin[over], np.full(len(over), END), probability[over], graph.reward[outcome[over]]),
        Moves(idle, np.full(len(idle), END), np.ones(len(idle)), np.zeros(len(idle))),
        strict=True,
    )
    found = Moves._make(map(np.concatenate, parts))
    order = np.argsort(found.which, kind="stable")
    order = order[found.probability[order] > 0]
    return Moves._make(column[order] for column in found)


def chain(binding: Binding) -> Process:
    """The process with one row per node. With a horizon, and anything that differs by step, it has layers."""
    process = binding.mdp.process
    layered = binding.by_step and process.horizon is not None
    stages = (process.horizon if layered else binding.policy.horizon) or 1
    start, start_probability = opening(binding)
    pairs, layers, outcomes = np.unique(start), [], 0
    for step in range(stages):
        if step == stages - 1 and not layered:
            pairs = _closure(binding, pairs, step)
        layers.append((pairs, found := moves(binding, pairs, step)))
        outcomes += len(found.pair)
        memory.require(120 * outcomes, "Following this policy's memory", "Use simulate instead.")
        pairs = np.unique(found.pair[found.pair != END])
        progress.report("Following the policy", step / stages)

    widths = np.array([len(pairs) for pairs, _ in layers])
    size = int(widths.max() if layered else widths.sum())
    base = np.zeros(stages, np.int64) if layered else ragged.offsets(widths)
    successors = []
    for step, (_, found) in enumerate(layers):
        later = min(step + 1, stages - 1)
        position = base[later] + np.searchsorted(layers[later][0], found.pair)
        successors.append(np.where(found.pair == END, size, position))
    graph = Graph.of(
        ragged.offsets((np.arange(size) < widths[:, None]).ravel() if layered else np.ones(size, int)),
        ragged.offsets(np.concatenate([np.bincount(found.which) for _, found in layers])),
        np.concatenate(successors),
        np.concatenate([found.probability for _, found in layers]),
        np.concatenate([found.reward for _, found in layers]),
    )
    possible = start_probability > 0
    start_probability, start = ragged.pooled(
        start_probability[possible], np.searchsorted(layers[0][0], start[possible])
    )
    process = replace(process, inherited_reward=process.typical_reward)
    return replace(process, graph=graph, size=size, start=start, start_probability=start_probability)


def _closure(binding: Binding, pairs: np.ndarray, step: int) -> np.ndarray:
    """All the pairs that these can lead to once the policy has stopped changing."""
    known, frontier = {END, *pairs.tolist()}, pairs
    while len(frontier):
        fresh = set(np.unique(moves(binding, frontier, step).pair).tolist()) - known
        known |= fresh
        frontier = np.fromiter(fresh, np.int64)
        memory.require(1000 * len(known), "Following this policy's memory", "Use simulate instead.")
    return np.array(sorted(known)[1:], np.int64)
