"""Mean and nested objectives: backward induction, or modified policy iteration with residual bounds."""

from dataclasses import dataclass, replace

import numpy as np

from riskmdp.measures.base import Measure
from riskmdp.model.process import Process
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.iteration import Iteration
from riskmdp.planning.plans import Plan, Rules
from riskmdp.runtime import memory


@dataclass(frozen=True, eq=False)
class Values:
    """Bounds at the start and by state, and a row for each node (-1 for none) that earns the lower ones.

    Without a horizon, a backup cannot lower `low_by_state` or raise `high_by_state`.
    """

    low: float
    high: float
    low_by_state: np.ndarray
    high_by_state: np.ndarray
    choice: np.ndarray

    def plan(self, steps: int | None) -> Plan:
        return Plan(self.low, self.high, self.low_by_state, Rules(self.choice, steps))


def solve(process: Process, measure: Measure, tolerance: Tolerance, guess: Values | None = None) -> Values:
    """Close the gap to the tolerance, or as far as rounding lets it be closed. A `guess` helps if undiscounted."""
    backups = Backups(process, measure)
    if process.horizon is not None:
        return backward_induction(backups, process.horizon)
    if process.discount == 1:
        from riskmdp.planning import total  # its part of SciPy is slow to load

        near = (guess.low_by_state, guess.choice) if guess else None
        return _bounded(backups, *total.solve(backups, tolerance, near))
    return _bounded(backups, *Iteration(backups, tolerance).run())


def solve_with_best_mean(process: Process, measure: Measure, tolerance: Tolerance) -> Values:
    """As `solve`, and among actions that are equally good the policy takes those with the best mean."""
    if process.horizon is not None or process.discount == 1 or measure.neutral:
        return solve(process, measure, tolerance)
    backups, scores = Backups(process, measure), np.empty(len(process.graph.mean_reward))
    iteration = Iteration(backups, tolerance.times(0.5))
    found = _bounded(backups, *iteration.run(scores))
    slack = min((found.high - found.low) / process.duration, 0.99 * iteration.tie)

    layout = iteration.layout
    loss = np.subtract(np.repeat(scores[found.choice], layout.rows), scores, out=scores)
    tied = loss <= slack
    if not (tied & (layout.marks != np.repeat(layout.marks[found.choice], layout.rows))).any():
        return found
    choice = iteration.best_mean_among(tied, found.low_by_state)
    given_up = loss[choice[layout.nodes]].max(initial=0) * process.duration
    low_by_state = found.low_by_state - given_up * layout.acts
    return replace(found, low=backups.at_start(low_by_state), low_by_state=low_by_state, choice=choice)


def _bounded(backups: Backups, low: np.ndarray, high: np.ndarray, choice: np.ndarray) -> Values:
    return Values(backups.at_start(low), backups.at_start(high), low, high, choice)


def backward_induction(backups: Backups, horizon: int, last: np.ndarray | float = 0.0, fading: bool = False) -> Values:
    """From the values `last`. With `fading`, the measure's parameters are discounted along with the rewards."""
    size = backups.process.size
    memory.require(24 * horizon * size, f"A policy for {horizon:,} steps of {size:,} states", "Shorten the horizon.")
    choice = np.empty((horizon, size), np.int64)
    later = np.zeros((3, size + 1))
    later[:2] = last
    values, _, error = backups.steps_back(
        later, choice, (backups.process.discount if fading else 1.0) ** np.arange(horizon)
    )
    return _bounded(backups, values - error, values + error, choice.ravel())
