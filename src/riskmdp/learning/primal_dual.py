"""The learner of Ghosh & Moharrami, "Online learning in risk-sensitive constrained MDP" (2025)."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from riskmdp.errors import InputError, number
from riskmdp.learning import optimism
from riskmdp.learning.budgets import BudgetTable, Grid, spacings
from riskmdp.learning.protocol import Learner, Mixture, Plan, Steps, Task
from riskmdp.measures.base import Measure
from riskmdp.measures.var import VaR
from riskmdp.planning.constrained import lattices
from riskmdp.planning.constrained.criteria import Criterion, at
from riskmdp.runtime import memory

_FINEST_LATTICE = 1000
"""Points in the range of one step's utility."""
_KEPT_POLICIES, _KEPT_ENTRIES = 200, 1e7
_WORK_PER_CALL = 2e8


@dataclass(eq=False)
class PrimalDual(Learner):
    """Optimistic planning over budgets, and a projected gradient step on the multiplier, after every episode.

    - `bonus`: "practical", as in the authors' experiments, or "theory", which holds with chance `1 - delta`.
    - `spacing` of the budgets: "auto" is the lattice of the utilities seen, or the paper's if they lie on none;
      "paper" is `episodes ** -0.5`; or a number.
    - `boost`: the dual step's factor, which falls linearly from this to 1. The theory has 1.

    The paper has rewards and utilities from 0 to 1. Those ranges widen to hold whatever is seen.
    """

    _: KW_ONLY
    bonus: str = "practical"
    spacing: str | float = "auto"
    boost: float = 100.0
    delta: float = 0.05

    def __post_init__(self) -> None:
        if self.bonus not in ("practical", "theory"):
            raise InputError(f"bonus is 'practical' or 'theory', not {self.bonus!r}.")
        if self.spacing not in ("auto", "paper"):
            number("spacing", self.spacing, 1e-100, hint="It may also be 'auto' or 'paper'.")
        number("boost", self.boost, 1)
        number("delta", self.delta, 1e-300, 1)

    def begin(self, task: Task, random: np.random.Generator) -> None:
        if len(task.constraints) != 1 or not (isinstance(task.objective, Measure) and task.objective.neutral):
            raise InputError("PrimalDual takes Mean() and exactly one constraint. The default learner takes the rest.")
        self._task, (self._constraint,) = task, task.constraints
        self._column, self._signs = task.column(self._constraint), (task.sign, self._constraint.sign)
        shape = task.allowed.shape
        memory.require(25 * math.prod(shape), "PrimalDual's counts", "Shorten the horizon.")
        self._allowed = np.require(task.allowed, requirements=("C", "W"))
        self._counts = optimism.Counts(
            np.zeros(shape, np.int64),
            np.zeros(shape),
            np.full(shape, -1),
            np.empty((0, 3), np.int64),
            np.empty(0),
            np.zeros(len(task.states), np.int64),
            np.sort([[0.0, sign] for sign in self._signs]).ravel(),
        )
        self._used = self._played = 0
        self._multiplier = self._level = 0.0
        self._on_lattice = self.spacing == "auto"
        self._grid = Grid(size=0)
        self._lay_out()
        # The multiplier swings about its best value, so one policy is not enough to deploy.
        late = np.arange(task.episodes * 3 // 4, task.episodes)
        self._keep_rank = {
            episode: rank for rank, episode in enumerate(random.permutation(late)[:_KEPT_POLICIES].tolist())
        }

    def plan(self) -> Plan:
        fixed = (self._counts, self._allowed, self._hope, self._multiplier)
        for end in range(self._task.horizon, 0, -self._steps_per_call):
            steps = (max(end - self._steps_per_call, 0), end)
            start, self._level = optimism.sweep(*fixed, steps, self._values, self._source, self._table)
        table, grid = BudgetTable(self._table, start, self._grid), self._grid
        if self._keep_rank.get(self._played, math.inf) * self._table.size < _KEPT_ENTRIES:
            self._kept.append(table._replace(action=self._table.copy()))
        return Plan(
            table, 1, {"multiplier": self._multiplier, "tau": grid.sign * (start - grid.size // 2) * grid.spacing}
        )

    def observe(self, steps: Steps) -> None:
        task, counts = self._task, self._counts
        boost = self.boost + (1 - self.boost) * self._played / max(task.episodes - 1, 1)
        rate = boost * task.episodes**-0.25 / self._hope.most_utility
        shortfall = self._constraint.sign * self._constraint.limit - self._level
        self._multiplier = min(max(self._multiplier + rate * shortfall, 0.0), task.episodes**0.25)
        self._played += 1

        if (room := self._used + len(steps)) > len(counts.gain):
            outcome, gain = np.resize(counts.outcome, (2 * room, 3)), np.resize(counts.gain, 2 * room)
            self._counts = counts = counts._replace(outcome=outcome, gain=gain)
        counts.starts[steps.starts[0]] += 1
        rounding = 0.0 if self._on_lattice else self._grid.spacing
        self._used, news = optimism.record(
            counts, self._used, steps.codes, steps.values, self._column, self._signs, task.discount, rounding
        )
        if news:
            self._lay_out()

    def final(self) -> Mixture:
        """An even mixture of policies drawn from the last quarter of the episodes."""
        kept = self._kept or [self.plan().policy]
        return Mixture(kept, [1 / len(kept)] * len(kept))

    def _spacing(self, span: float) -> float:
        if not isinstance(self.spacing, str):
            return float(self.spacing)
        if self._on_lattice:
            found = lattices.spacing(np.append(self._counts.gain[: self._used], 0.0 if self._used else 1.0))
            if found and span / found <= _FINEST_LATTICE:
                return found
            self._on_lattice = False
        # Only ever doubling, so that gains that are already rounded up stay right.
        return 2.0 ** math.floor(math.log2(span)) / math.sqrt(self._task.episodes)

    def _lay_out(self) -> None:
        """Fit the budgets, caps and bonuses to the rewards and utilities seen so far."""
        task, (horizon, size, actions) = self._task, self._allowed.shape
        least_reward, most_reward, least, most = self._counts.ranges.tolist()
        spacing = self._spacing(most - least)
        fewest, steps = -spacings(-least, spacing), spacings(most, spacing)
        reach = horizon * (steps - fewest)
        grid = Grid(spacing, 2 * reach + 1, self._column, self._constraint.sign)
        if grid != self._grid:
            needed = (size + 3.0) * grid.size * (32 + 4 * horizon)
            memory.require(needed, f"PrimalDual with {grid.size:,} budgets", "Give it a wider spacing.")
            self._grid, self._source = grid, np.full((2, size + 1), size)
            self._kept: list[BudgetTable] = []
            self._values = np.zeros((2, size + 3, 2, grid.size))
            self._values[:, size, 1] = _utility(self._constraint.measure, spacing * np.arange(reach, -reach - 1, -1))
            first = np.where(self._allowed.any(axis=2), self._allowed.argmax(axis=2), -1).astype(np.int32)
            self._table = np.repeat(first[:, :, None], grid.size, axis=2)
        most_utility = -float(_utility(self._constraint.measure, np.array([-horizon * (most - least)]))[0])
        if not (most_utility < 1e200 and self._values[0, size, 1, -1] > -1e200):
            raise InputError(
                f"PrimalDual's bound on the utility overflows for {self._constraint.measure!r} at horizon {horizon}. "
                f"Use the default learner."
            )
        reward_size = horizon * (most_reward - least_reward)
        if self.bonus == "practical":
            confidence = math.log(task.episodes)
            bonuses = (0.1 * reward_size * confidence, 0.005 * most_utility * confidence, 1.0)
        else:
            confidence = math.log(horizon * size * actions * task.episodes * 2.0 * reach / self.delta)
            widths = [math.sqrt(size * 2 * reach * (confidence + extra)) for extra in (0, math.log(most_utility))]
            bonuses = (9 * reward_size * widths[0], 6 * most_utility * widths[1], 0.5)
        self._hope = optimism.Optimism(*bonuses, most_reward, most_utility, spacing, fewest, steps)
        self._steps_per_call = max(int(_WORK_PER_CALL / (grid.size * (1 + self._used / horizon))), 1)


def _utility(measure: Measure, gains: np.ndarray) -> np.ndarray:
    """The u of `measure = max over tau of tau + E[u(total - tau)]`."""
    if isinstance(measure, VaR) or getattr(measure, "tail", 1) == 0 or getattr(measure, "aversion", 0) < 0:
        raise InputError(f"PrimalDual needs a measure that is an OCE, and {measure!r} is not. Use the default learner.")
    return Criterion(measure, 0.0, gains, "", 1.0).payoff(gains, at(0.0))
