"""Where precision is needed."""

from collections.abc import Iterator

import numpy as np

from riskmdp.model.process import Graph, Process
from riskmdp.runtime.jit import kernel


@kernel
def _spread(graph: Graph, mass: np.ndarray, arriving: np.ndarray) -> None:
    """Add to `arriving` the chance of each next state, as if every row were taken."""
    for node in range(len(mass) - 1):
        first, last = graph.first_row[node], graph.first_row[node + 1]
        if mass[node] > 1e-30:
            for outcome in range(graph.first_outcome[first], graph.first_outcome[last]):
                arriving[graph.successor[outcome]] += mass[node] * graph.probability[outcome]


def short_cuts(process: Process, choice: np.ndarray, steps: int) -> list[int]:
    """Numbers of steps, far fewer than `steps`, after which the episodes of these rows are as good as over.

    With a discount near 1, the rest of a return is then negligible long before the discount makes it so.
    """
    for step, mass in enumerate(influence(process.keeping(choice[choice >= 0]), 1.0, steps // 16), 1):
        if mass[:-1].sum() < 1e-6 * process.discount**step:
            return [cut for power in range(1, 12, 2) if (cut := step << power) < steps / 4]
    return []


def influence(process: Process, tail: float, steps: int) -> Iterator[np.ndarray]:
    """By step, roughly how much an error in each state can matter to a tail at the start."""
    mass = np.zeros(process.size + 1)
    np.add.at(mass, process.start, process.start_probability)
    for step in range(steps):
        yield process.discount**step * np.minimum(mass / tail, 1)
        arriving = np.zeros_like(mass)
        _spread(process.at(step), mass, arriving)
        mass = np.minimum(arriving, 1)
