"""The benchmark's problems. All are generated, apart from public models read from a folder."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import riskmdp as rm

# Hau's models at discount 0.9: the start, and from independent solvers the mean, Nested(CVaR(0.25)) and CVaR(0.25).
HAU = {
    "machine": (1, -2.385044, -20, (-6.4293, -6.4281)),
    "ruin": (5, 5.491624, 0, (1.5445, 1.5447)),
    "riverswim": (9, 58.358876, 50, (49.999, 50.005)),
    "cliff": (37, -9.366962, -10, (-9.8654, -9.8638)),
    "inventory1": (10, 245.017668, 166.172063, (225.968, 226.001)),
    "population": (44, -13107.294992, -14349, (-14349.38, -14348.56)),
    "inventory2": (20, 454.111724, 147.766274, (298.72, 299.12)),
}


@dataclass
class Arrays:
    """A model in state-action rows, which every solver can take. An absorbing state stands for the end."""

    transitions: sparse.csr_matrix
    rewards: np.ndarray
    state: np.ndarray
    action: np.ndarray
    discount: float
    start: int

    @classmethod
    def of(cls, mdp):
        outcomes, process, size = mdp.outcomes, mdp.process, len(mdp.state_labels)
        graph = process.graph
        state, action = outcomes.state[graph.first_outcome[:-1]], mdp.row_action
        ends = bool(outcomes.terminal.any())
        columns = np.where(outcomes.terminal, size, outcomes.next_state)
        rows = sparse.csr_matrix(
            (graph.probability, columns, graph.first_outcome), (len(state), size + ends), copy=True
        )
        rewards = graph.mean_reward
        if ends:
            rows = sparse.vstack([rows, sparse.csr_matrix(([1.0], ([0], [size])))], format="csr")
            rewards, state, action = np.append(rewards, 0), np.append(state, size), np.append(action, 0)
        rows.sum_duplicates()
        return cls(rows, rewards, state, action, mdp.discount, int(process.start[0]))


def pit_grid(side, discount=0.99, seed=0, mirrored=False):
    """0.85 as intended, -1 a step, 2% terminal pits at -100, and the goal in the corner across from the start."""
    cells = np.where(np.random.default_rng(seed).random((side, side)) < 0.02, "P", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    cells = cells[::-1] if mirrored else cells  # news then travels neither with the states' order nor against it
    legend = {
        ".": -1,
        "S": rm.worlds.Cell(-1, start=True),
        "P": rm.worlds.Cell(-100, terminal=True),
        "G": rm.worlds.Cell(0, terminal=True),
    }
    picture = "\n".join(map("".join, cells))
    return rm.worlds.grid(picture, legend, rm.worlds.compass(0.85), discount=discount)


def garnet(states=100_000, actions=8, successors=10, discount=0.99, seed=0):
    """Random successors with random chances, and rewards in [0, 1]."""
    random = np.random.default_rng(seed)
    pairs = states * actions
    chances = random.dirichlet(np.ones(successors), pairs).ravel()
    columns = random.integers(states, size=pairs * successors)
    rows = sparse.csr_matrix((chances, columns, np.arange(pairs + 1) * successors), (pairs, states))
    state, action = np.divmod(np.arange(pairs), actions)
    return rm.MDP.from_arrays(rows, random.random(pairs), s_indices=state, a_indices=action, discount=discount)


def scattered(states, actions, successors, seed=0, **settings):
    """Random successors, and rewards that are all different."""
    random, size = np.random.default_rng(seed), states * actions * successors
    state, action = np.divmod(np.arange(size) // successors, actions)
    table = {"state": state, "action": action, "next_state": random.integers(states, size=size)}
    table["probability"] = random.dirichlet(np.ones(successors), states * actions).ravel()
    return rm.MDP.from_table(table | {"reward": random.normal(1, 1, size)}, **settings)


def chain(states, **settings):
    """Walk, or run and sometimes fall back, at a cost of 1 a step until the far end."""
    state = np.repeat(np.arange(states), 4)
    following = np.clip(state + np.tile([1, 0, 2, -1], states), 0, states - 1)
    table = {"state": state, "action": np.tile([0, 0, 1, 1], states), "next_state": following, "reward": -1.0}
    table |= {"probability": np.tile([0.7, 0.3, 0.75, 0.25], states), "terminal": following == states - 1}
    return rm.MDP.from_table(table, **settings)
