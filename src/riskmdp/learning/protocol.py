"""What a learner is told, what it sees, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riskmdp.measures.nested import Objective
from riskmdp.model.labels import Labels
from riskmdp.planning.constrained import Constraint


@dataclass(frozen=True, eq=False)
class Task:
    """All that a learner knows before its first episode: no successors, chances, rewards or start."""

    states: Labels
    actions: Labels
    allowed: np.ndarray
    """Whether each action is open, by (step, state, action)."""
    horizon: int
    discount: float
    signals: tuple[str, ...]
    """The name of the reward or cost, then those of the further signals."""
    by_step: bool | None
    """Whether outcomes may differ by step; None if an environment does not say."""
    objective: Objective
    constraints: tuple[Constraint, ...]
    episodes: int

    @property
    def sign(self) -> float:
        """-1 if the task is in costs."""
        return -1.0 if self.signals[0] == "cost" else 1.0

    def column(self, constraint: Constraint) -> int:
        """The position among `signals` of the one that a constraint limits."""
        return self.signals.index(constraint.name(self.signals))


class Step(NamedTuple):
    """States and actions are positions in the task's."""

    step: int
    state: int
    action: int
    reward: float
    next_state: int
    terminal: bool
    signals: dict[str, float]


EPISODE, STEP, STATE, ACTION, NEXT_STATE, TERMINAL = range(6)
STEPS_AT_ONCE = 200_000
"""Few enough to play, keep and sort while Ctrl-C waits."""


def _codes(column: int) -> Any:
    return property(lambda steps: steps.codes[:, column])


@dataclass(eq=False)
class Steps:
    """The steps of the episodes just played, in order. Read them as arrays, or loop over them."""

    task: Task
    starts: np.ndarray
    """Each episode's first state."""
    codes: np.ndarray
    values: np.ndarray
    """A column for each of the task's signals, as the world gave them."""

    episode, step, state, action, next_state = map(_codes, range(TERMINAL))

    @property
    def terminal(self) -> np.ndarray:
        """Whether the world ended the episode. Running out of steps does not count."""
        return self.codes[:, TERMINAL] > 0

    @property
    def reward(self) -> np.ndarray:
        """What to maximise: the reward, or minus the cost."""
        return self.task.sign * self.values[:, 0]

    @property
    def signals(self) -> dict[str, np.ndarray]:
        return dict(zip(self.task.signals, self.values.T, strict=True))

    @classmethod
    def joined(cls, batches: Sequence["Steps"]) -> "Steps":
        codes = np.concatenate([batch.codes for batch in batches])
        episodes = np.array([len(batch.starts) for batch in batches])
        codes[:, EPISODE] += np.repeat(episodes.cumsum() - episodes, [len(batch) for batch in batches])
        starts = np.concatenate([batch.starts for batch in batches])
        return cls(batches[0].task, starts, codes, np.concatenate([batch.values for batch in batches]))

    def renumbered(self, numbers: np.ndarray) -> "Steps":
        """In another order, given by each episode's new position."""
        order = np.argsort(numbers[self.episode], kind="stable")
        codes = self.codes[order]
        codes[:, EPISODE] = numbers[codes[:, EPISODE]]
        return Steps(self.task, self.starts[np.argsort(numbers)], codes, self.values[order])

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Step]:
        names, sign = self.task.signals, self.task.sign
        for codes, values in zip(self.codes.tolist(), self.values.tolist(), strict=True):
            _, step, state, action, next_state, terminal = codes
            signals = dict(zip(names, values, strict=True))
            yield Step(step, state, action, sign * values[0], next_state, bool(terminal), signals)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Policies of which one is drawn for each episode. The draw counts as risk."""

    policies: Sequence[Any]
    weights: Sequence[float]


@dataclass(eq=False)
class Plan:
    """A policy with more said about it."""

    policy: Any
    episodes: int = 1
    """How many to play before the learner hears of them."""
    notes: Mapping[str, float] = field(default_factory=dict)
    """Numbers for the table of episodes, such as a multiplier."""


class Learner(ABC):
    """Each seed gets its own copy of a learner. Any object with the first three methods will do."""

    @abstractmethod
    def begin(self, task: Task, random: np.random.Generator) -> None:
        """Forget everything. Draw all random numbers from `random`."""

    @abstractmethod
    def plan(self) -> Any:
        """The policy for the next episode, or a `Plan` or `Mixture`.

        A policy is anything that `evaluate` takes, or an array: of the actions' positions by state or by
        (step, state), or of their probabilities by (state, action) or by (step, state, action).
        """

    @abstractmethod
    def observe(self, steps: Steps) -> None:
        """Take in what came of the last plan."""

    def final(self) -> Any:
        """The policy to deploy."""
        return self.plan()
