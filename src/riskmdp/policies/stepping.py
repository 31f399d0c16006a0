"""A policy's arrays and its step. Kernels call the compiled form, and agents the plain one."""

from typing import NamedTuple

import numpy as np

from riskmdp.runtime.jit import inlined, kernel


class Decisions(NamedTuple):
    """Nodes own pieces of the memory's range, and pieces own choices.

    A node is a state, or `step * states + state`. A piece runs from its edge up to the next one's. If
    `first_piece` is empty, each node has one piece; if `first_choice` is, each piece has one choice.
    """

    first_piece: np.ndarray
    edge: np.ndarray
    first_choice: np.ndarray
    weight: np.ndarray
    action: np.ndarray
    """-1 where the policy has nothing to do."""

    @classmethod
    def of(cls, action: np.ndarray, **parts: np.ndarray) -> "Decisions":
        kinds = {"first_piece": np.int64, "edge": float, "first_choice": np.int64, "weight": float}
        arrays = [np.require(parts.get(name, ()), kind, ("C", "W")) for name, kind in kinds.items()]
        return cls._make([*arrays, np.require(action, np.int32, ("C", "W"))])


class Budget(NamedTuple):
    """The return still needed: it begins at `start`, and a reward takes it to `(budget - reward) / discount`."""

    start: float = 0.0
    discount: float = 1.0


@inlined
def find_piece(first_piece: np.ndarray, edge: np.ndarray, node: int, memory: float) -> int:
    if len(first_piece) == 0:
        return node
    low, high = first_piece[node], first_piece[node + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        if edge[middle] <= memory:
            low = middle
        else:
            high = middle
    return low


@inlined
def draw(first: np.ndarray, weight: np.ndarray, owner: int, coin: float) -> int:
    """One of a list's items, by weight."""
    if len(first) == 0:
        return owner
    item, last = first[owner], first[owner + 1] - 1
    while item < last and coin >= weight[item]:
        coin -= weight[item]
        item += 1
    return item


@inlined
def spend(budget: Budget, memory: float, reward: float) -> float:
    # No reward can bring a budget back from so far out, and in a long episode it would overflow.
    return min(max((memory - reward) / budget.discount, -1e200), 1e200)


@kernel
def find_pieces(
    first_piece: np.ndarray, edge: np.ndarray, nodes: np.ndarray, memory: np.ndarray, pieces: np.ndarray
) -> None:
    for i in range(len(nodes)):
        pieces[i] = find_piece(first_piece, edge, nodes[i], memory[i])
