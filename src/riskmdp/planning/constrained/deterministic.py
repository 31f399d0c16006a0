"""A good plan that flips no coin. The best is as hard to find as a knapsack's, so this is a local search."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riskmdp.measures.oce import OCE
from riskmdp.planning.constrained.columns import Column
from riskmdp.planning.constrained.criteria import at
from riskmdp.planning.constrained.generation import Plan

_WORK, _MOST_TRIALS = 3e8, 3000


class _Climb:
    def __init__(self, mixed: Plan, pool: Sequence[Column]) -> None:
        self.mixed, self.model = mixed, mixed.model
        # Finding the threshold of a user's utility calls it some thirty times on each total.
        measured = enumerate(mixed.question.criteria)
        judging = sum(len(self.model.totals(i)) * (1e4 if isinstance(c.measure, OCE) else 10) for i, c in measured)
        self.trials = int(min(_WORK / (self.model.work + judging), _MOST_TRIALS))
        self.best = max(pool, key=self.merit)
        self.held = self.merit(self.best)

    def alone(self, column: Column) -> Plan:
        return replace(self.mixed, columns=[column], weights=np.ones(1))

    def merit(self, column: Column) -> tuple[float, float]:
        """First minus how far the constraints are missed, then the objective."""
        missed = 0.0
        for index, criterion in enumerate(self.mixed.question.criteria[1:], 1):
            totals, chances = self.model.totals(index), column.chances[index]
            if criterion.linear:
                slack = column.means[index] - criterion.limit + column.errors[index] + criterion.noise(0.0)
            else:
                terms = at(criterion.threshold(totals, chances)) if criterion.has_threshold else ()
                payoff = criterion.payoff(totals, terms)
                slack = float(chances @ payoff) + criterion.forgiven * criterion.noise(chances @ np.abs(payoff))
            missed += min(slack, 0) / criterion.scale
        return missed, self.alone(column).level(0)

    def tried(self, table: np.ndarray) -> bool:
        """Keep the table if it is the best so far, and say whether it meets the constraints."""
        merit = self.merit(column := self.model.column(table))
        if merit > (self.held[0], self.held[1] + 1e-12 * abs(self.held[1])):
            self.best, self.held = column, merit
        return merit[0] == 0

    def splice(self, safe: np.ndarray, bold: np.ndarray) -> None:
        """Follow the bold table at as many of its first, or last, entries as the constraints allow."""
        entries = np.union1d(self.model.alternatives(safe)[0], self.model.alternatives(bold)[0])
        entries = entries[safe[entries] != bold[entries]]
        for order in (entries, entries[::-1]):
            fewest, most = 0, len(order)
            while most - fewest > max(1, len(order) >> 12):
                table, middle = safe.copy(), (fewest + most) // 2
                table[order[:middle]] = bold[order[:middle]]
                fewest, most = (middle, most) if self.tried(table) else (fewest, middle)

    def _neighbours(self, table: np.ndarray) -> Iterator[np.ndarray]:
        for entry, count in zip(*self.model.alternatives(table), strict=True):
            for choice in range(count):
                if choice != table[entry]:
                    changed = table.copy()
                    changed[entry] = choice
                    yield changed

    def polish(self, starts: Sequence[Column]) -> None:
        reached = [self.best]
        for start in starts:
            if self.trials > 0:
                self.best, self.held = start, self.merit(start)
                self._ascend(twice=False)
                reached.append(self.best)
        self.best = max(reached, key=self.merit)
        self.held = self.merit(self.best)
        self._ascend(twice=True)

    def _ascend(self, twice: bool) -> None:
        """Change one choice at a time or, when that is no help, perhaps two."""
        while self.trials > 0:
            before, table = self.best, self.model.table(self.best)
            pairs = itertools.chain.from_iterable(map(self._neighbours, self._neighbours(table)))
            for changes in (self._neighbours(table), pairs)[: 1 + twice]:
                for changed in itertools.islice(changes, max(self.trials, 0)):
                    self.tried(changed)
                    self.trials -= 1
                if self.best is not before:
                    break
            else:
                return


def without_coins(mixed: Plan, pool: Sequence[Column]) -> Plan | None:
    """None if no plan that meets the constraints is found. With one constraint, the mixture always holds one."""
    if len(mixed.columns) == 1:
        return mixed
    climb = _Climb(mixed, [*mixed.columns, *pool])
    for safe in dict.fromkeys([climb.best, *mixed.columns]):
        for bold in mixed.columns:
            if climb.merit(safe)[0] == 0 > climb.merit(bold)[0]:
                climb.splice(mixed.model.table(safe), mixed.model.table(bold))
    climb.polish(list(dict.fromkeys([climb.best, *mixed.columns, *pool[-4:]])))
    return climb.alone(climb.best) if climb.held[0] == 0 else None
