"""Other solvers. Each function sets a model up, untimed, and gives a call that returns the start's value."""

from itertools import pairwise

import numpy as np

GAP = 1e-6


def quantecon(model):
    from quantecon.markov import DiscreteDP

    problem = DiscreteDP(model.rewards, model.transitions, model.discount, model.state, model.action)
    return lambda: problem.solve("mpi", epsilon=GAP, max_iter=10**6).v[model.start]


def _first_rows(model):
    return np.searchsorted(model.state, np.arange(model.transitions.shape[1] + 1))


def stormpy(model):
    import stormpy as storm

    rows, size = model.transitions.tocoo(), model.transitions.shape[1]
    builder = storm.datastructures.SparseMatrixBuilder[float](*rows.shape, rows.nnz, True, True, size)
    builder.add_next_values(rows.row.tolist(), rows.col.tolist(), rows.data.tolist(), _first_rows(model)[:-1].tolist())
    labels = storm.models.StateLabeling(size)
    labels.add_label("init")
    labels.add_label_to_state("init", model.start)
    rewards = {"": storm.models.SparseRewardModel[float](optional_state_action_reward_vector=model.rewards.tolist())}
    problem = storm.models.SparseMdp[float](storm.models.SparseModelComponents[float](builder.build(), labels, rewards))
    (question,) = storm.parse_properties(f"Rmax=? [Cdiscount={model.discount}]")
    return lambda: storm.model_checking(problem, question)[model.start].value


def mdpsolver(model):
    import mdpsolver as peer

    def by_state(items):
        return [items[begin:end] for begin, end in pairwise(_first_rows(model))]

    def by_row(entries):
        return by_state([entries[begin:end] for begin, end in pairwise(model.transitions.indptr)])

    problem = peer.model()
    chances, columns = by_row(model.transitions.data.tolist()), by_row(model.transitions.indices.tolist())
    problem.mdp(model.discount, by_state(model.rewards.tolist()), tranMatProbs=chances, tranMatColumns=columns)
    size = model.transitions.shape[1]

    def solve():
        # Without fresh starting points, it would begin from its last answer.
        start = {"initPolicy": [0] * size, "initValueVector": [0.0] * size}
        problem.solve(algorithm="mpi", tolerance=GAP, parIterLim=10, **start)
        return problem.getValue(model.start)

    return solve
