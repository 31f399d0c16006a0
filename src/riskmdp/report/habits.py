"""What a policy usually does. One that keeps a budget or counts steps has no single action in a state."""

from typing import NamedTuple

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.policies import stepping
from riskmdp.policies.binding import Binding
from riskmdp.policies.policy import Policy

EPISODES = 2000
_MOST_STEPS = 2000
_FAINTEST = 1e-3


class Habits(NamedTuple):
    """By state."""

    visits: np.ndarray
    """The share of the discounted time spent there."""
    action: np.ndarray
    """The commonest action or, where there were no visits, the opening one; -1 for none."""
    share: np.ndarray
    """How often that action was taken."""


def habits(mdp: MDP, policy: Policy) -> Habits:
    """From simulated episodes of a policy that was solved for this model and does not randomise."""
    size, decisions = mdp.process.size, policy.decisions
    budget = policy.budget or stepping.Budget()
    action = decisions.action[_pieces(policy, np.arange(size), np.full(size, budget.start))]
    visits, commonest = np.zeros((2, size))
    time = _time_by_row(Binding(mdp, policy), budget)
    if len(rows := np.flatnonzero(time)):
        states = ragged.owners(mdp.process.graph.first_row)[rows] % size
        spent, states, actions = ragged.pooled(time[rows], states, mdp.row_action[rows])
        np.add.at(visits, states, spent)
        np.maximum.at(commonest, states, spent)
        usual = spent == commonest[states]
        action[states[usual]] = actions[usual]
    share = np.divide(commonest, visits, out=np.ones(size), where=visits > 0)
    return Habits(visits / (visits.sum() or 1), action, share)


def _pieces(policy: Policy, nodes: np.ndarray, held: np.ndarray) -> np.ndarray:
    pieces = np.empty(len(nodes), np.int64)
    stepping.find_pieces(policy.decisions.first_piece, policy.decisions.edge, nodes.astype(np.int64), held, pieces)
    return pieces


def _time_by_row(binding: Binding, budget: stepping.Budget) -> np.ndarray:
    process, policy, random = binding.mdp.process, binding.policy, np.random.default_rng(0)
    graph = process.graph
    cumulative, time = np.cumsum(graph.probability), np.zeros(len(graph.mean_reward))
    state, total = random.choice(process.start, EPISODES, p=process.start_probability), np.zeros(EPISODES)
    for step in range(min(process.horizon or _MOST_STEPS, _MOST_STEPS)):
        if (weight := process.discount**step) < _FAINTEST or not len(state):
            break
        pieces = _pieces(policy, policy.node(state, step), (budget.start - total) / weight)
        rows = binding.rows(binding.node(state, step), pieces)
        rows, total = rows[rows >= 0], total[rows >= 0]
        np.add.at(time, rows, weight)
        drawn = np.searchsorted(cumulative, rows + random.random(len(rows)))  # row i owns the stretch i to i + 1
        drawn = np.clip(drawn, graph.first_outcome[rows], graph.first_outcome[rows + 1] - 1)
        state, total = graph.successor[drawn].astype(np.int64), total + weight * graph.reward[drawn]
        state, total = state[state < process.size], total[state < process.size]
    return time
