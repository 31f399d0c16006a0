"""Whether an environment's outcomes depend on the step, which Gymnasium has no way to say."""

import numpy as np

from riskmdp.learning.protocol import Steps, Task
from riskmdp.runtime import memory

_FALSE_ALARM = 1e-9


class DriftTest:
    """A likelihood-ratio test, for each state and action, that every step has the same outcomes.

    It looks at whether each part of an outcome is above or below that of the first one seen.
    """

    def __init__(self, task: Task) -> None:
        self._allowed, parts = task.allowed, 1 + len(task.signals)
        memory.require(12 * parts * task.allowed.size, "Counting outcomes by step", "Shorten the horizon.")
        self._first = np.full((task.allowed[0].size, parts), np.nan)
        self._counts = np.zeros((len(self._first), parts, task.horizon, 3), np.int32)

    def add(self, steps: Steps) -> None:
        choice = steps.state * self._allowed.shape[2] + steps.action
        outcome = np.column_stack([np.where(steps.terminal, -1, steps.next_state), steps.values])
        fresh = np.isnan(self._first[choice, 0])
        self._first[choice[fresh]] = outcome[fresh]
        side = np.sign(outcome - self._first[choice]).astype(int)
        np.add.at(self._counts, (choice[:, None], np.arange(side.shape[1]), steps.step[:, None], side), 1)

    def found(self) -> bool:
        from scipy.special import chdtrc, xlogy

        counts = self._counts[~np.isnan(self._first[:, 0])].astype(float)
        by_step, by_side = counts.sum(axis=3, keepdims=True), counts.sum(axis=2, keepdims=True)
        expected = by_step * by_side / by_side.sum(axis=3, keepdims=True)
        statistic = 2 * (xlogy(counts, counts) - xlogy(counts, expected)).sum(axis=(2, 3))
        # Twice the degrees of freedom, as small counts run above the chi-squared law.
        freedom = 2 * ((by_step > 0).sum(axis=(2, 3)) - 1) * ((by_side > 0).sum(axis=(2, 3)) - 1)
        unlikely = chdtrc(freedom[freedom > 0], statistic[freedom > 0]) < _FALSE_ALARM
        return bool(unlikely.any() or (self._allowed != self._allowed[0]).any())
