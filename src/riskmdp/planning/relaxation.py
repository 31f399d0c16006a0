"""Kernels for cheap steps along a chain, between one backup and the next."""

from typing import NamedTuple

import numpy as np

from riskmdp.runtime.jit import inlined, kernel


class Chain(NamedTuple):
    """A backup with its choices and distortions held fixed: `V[node] = constant + sum(weight * V[successor])`.

    Each node has room for its longest row from `begin`, and uses it up to `end`.
    """

    begin: np.ndarray
    end: np.ndarray
    successor: np.ndarray
    weight: np.ndarray
    constant: np.ndarray


@inlined
def _follow(chain: Chain, node: int, values: np.ndarray) -> float:
    total = chain.constant[node]
    for entry in range(chain.begin[node], chain.end[node]):
        total += chain.weight[entry] * values[chain.successor[entry]]
    return total


@kernel
def follow(chain: Chain, nodes: np.ndarray, source: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """One step of the chain from `source` into `target`; returns the least and greatest change."""
    least, greatest = np.inf, -np.inf
    for node in nodes:
        target[node] = _follow(chain, node, source)
        least, greatest = min(least, target[node] - source[node]), max(greatest, target[node] - source[node])
    return least, greatest


@kernel
def strides(chain: Chain, nodes: np.ndarray, rank: np.ndarray, daring: float, stride: np.ndarray) -> None:
    """How far past its backup each node should move, when nodes go by `rank`.

    A self-loop will follow the move exactly. Successors that come later are guessed to follow in part.
    """
    for node in nodes:
        loop = stale = 0.0
        for entry in range(chain.begin[node], chain.end[node]):
            loop += chain.weight[entry] if chain.successor[entry] == node else 0.0
            stale += chain.weight[entry] if rank[chain.successor[entry]] > rank[node] else 0.0
        stride[node] = 1 / (1 - loop - daring * min(stale, 1 - loop - stale))


@kernel
def relax(
    chain: Chain,
    order: np.ndarray,
    stride: np.ndarray,
    values: np.ndarray,
    sweeps: int,
    enough: float,
    change: np.ndarray,
) -> tuple[float, float]:
    """Gauss-Seidel sweeps of the chain until no value moves by more than `enough`: the first and last moves.

    Once successive changes differ only by a factor, the rest of their geometric series is added at once.
    """
    first, moved, before, fresh = -1.0, 0.0, 0.0, True
    for _ in range(sweeps):
        moved = along = square = 0.0
        for node in order:
            step = stride[node] * (_follow(chain, node, values) - values[node])
            values[node] += step
            along += step * change[node]
            square += step * step
            change[node] = step
            moved = max(moved, abs(step))
        first = moved if first < 0 else first
        if moved <= enough:
            break
        ratio = 0.0 if fresh else along / before
        misfit = 1 - ratio * along / square
        before, fresh = square, 0.3 < ratio < 1 and misfit < 0.01 * (1 - ratio) ** 2
        if fresh:
            for node in order:
                values[node] += change[node] * ratio / (1 - ratio)
    return first, moved
