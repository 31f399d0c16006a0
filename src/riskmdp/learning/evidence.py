"""What the episodes so far say about the model, and models drawn from that."""

from dataclasses import dataclass

import numpy as np

from riskmdp.learning.protocol import STEPS_AT_ONCE, Steps, Task
from riskmdp.measures.base import Measure
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.model.outcomes import Outcomes
from riskmdp.planning.constrained import lattices

_MOST_ATOMS = 24
"""For one choice and successor. Past this, values that are close are merged."""
_MOST_RISKY_DARING = 3
"""A larger total would coarsen the grid on which the planner keeps them."""
_SHARPENING = 2
"""Draws for playing count each visit this many times: their own noise adds to regret and violation alike."""


@dataclass(frozen=True)
class _Atoms:
    """The distinct outcomes seen, in order of their choice: (layer, state, action) as one number."""

    choice: np.ndarray
    successor: np.ndarray
    count: np.ndarray
    mean: np.ndarray
    """By (signal, atom)."""
    squares: np.ndarray
    """The sum of squared distances from the mean."""

    def pooled(self, keys: np.ndarray) -> "_Atoms":
        order = np.lexsort((*keys, self.successor, self.choice))
        starts = ragged.run_starts(self.choice[order], self.successor[order], *keys[:, order])
        first, owner = order[starts], ragged.owners(np.append(starts, len(order)))
        # Measured from each pool's first member, so that equal values stay exactly as they are.
        offset, count = self.mean[:, order] - self.mean[:, first[owner]], self.count[order]
        total = np.add.reduceat(count, starts)
        shift = np.add.reduceat(count * offset, starts, axis=1) / total
        squares = np.add.reduceat(self.squares[:, order] + count * (offset - shift[:, owner]) ** 2, starts, axis=1)
        return _Atoms(self.choice[first], self.successor[first], total, self.mean[:, first] + shift, squares)


class Evidence:
    """Each choice has a Dirichlet posterior over the outcomes seen there and one more, for all that is unseen.

    The unseen outcome ends the episode with totals better than any yet, so no successor, and no scale of the
    rewards, has to be known in advance.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        uses = [(task.signals[0], task.sign, task.objective)]
        uses += [(limit.of or task.signals[0], limit.sign, limit.measure) for limit in task.constraints]
        self.names = list(dict.fromkeys(name for name, _, _ in uses))
        self._columns = [task.signals.index(name) for name in self.names]
        self._signs = [sorted({sign for used, sign, _ in uses if used == name}) for name in self.names]
        # Of a signal that counts only in the mean, the mean and its error are enough.
        risky = {name for name, _, measure in uses if not (isinstance(measure, Measure) and measure.neutral)}
        self._risky = np.array([name in risky for name in self.names])
        self._allowed = task.allowed if task.by_step else task.allowed[:1]
        self._width = np.zeros((len(self.names), 1))
        none, nothing = np.zeros(0, np.int64), np.zeros((len(self.names), 0))
        self._atoms, self._waiting = _Atoms(none, none, none, nothing, nothing), list[Steps]()
        self._starts = np.zeros(len(task.states))
        self._earliest = np.full(self._allowed.size, task.horizon - 1)
        self._ahead = np.zeros((2, len(self.names), task.horizon))
        """The least and the greatest total seen from each step on, by signal."""
        self.visits = np.zeros(self._allowed.size, np.int64)

    def add(self, steps: Steps) -> np.ndarray:
        """Returns the choices that were made."""
        self._waiting.append(steps)
        if sum(map(len, self._waiting)) > max(STEPS_AT_ONCE, len(self._atoms.count)):
            self._absorb()
        np.add.at(self.visits, made := self._choices(steps), 1)
        return made

    def hopeful(self, random: np.random.Generator, daring: int = 0, blocked: bool = False) -> MDP:
        """A draw from the posterior, in which the unseen beats the best return so far by `daring` times its range.

        The other signals are dared too if the limits have `blocked` every policy; otherwise exploring keeps to them.
        """
        self._absorb()
        choices = np.flatnonzero(self._allowed)
        visits = self.visits[choices]
        unseen = random.standard_gamma(1 if daring else 1 / np.maximum(visits, 1), len(visits)) + (visits == 0)
        signs = np.array([signs[random.integers(len(signs))] for signs in self._signs])
        kept = unseen > 1e-7 * visits
        ranges = np.where(self._risky, min(daring, _MOST_RISKY_DARING), daring)
        ranges[1:] *= blocked
        ending = self._beyond(choices[kept], signs, np.maximum(visits[kept] == 0, ranges[:, None]))
        return self._model(random, choices[kept], unseen[kept], ending, _SHARPENING)

    def wary(self, random: np.random.Generator | None = None) -> MDP:
        """The outcomes seen, at their frequencies or at a draw of them. An untried choice is worse than any of them."""
        self._absorb()
        untried = np.flatnonzero(self._allowed.ravel() & (self.visits == 0))
        ending = self._beyond(untried, -np.array([signs[0] for signs in self._signs]), 1)
        return self._model(random, untried, np.ones(len(untried)), ending)

    def _choices(self, steps: Steps) -> np.ndarray:
        return np.ravel_multi_index(
            (steps.step * bool(self.task.by_step), steps.state, steps.action), self._allowed.shape
        )

    def _absorb(self) -> None:
        if not self._waiting:
            return
        steps, self._waiting, old = Steps.joined(self._waiting), [], self._atoms
        choices, values = self._choices(steps), steps.values[:, self._columns].T
        np.add.at(self._starts, steps.starts, 1)
        np.minimum.at(self._earliest, choices, steps.step)
        if not len(steps):
            return
        self._look_ahead(steps, values)
        atoms = _Atoms(
            np.append(old.choice, choices),
            np.append(old.successor, np.where(steps.terminal, len(self._starts), steps.next_state)),
            np.append(old.count, np.ones(len(steps), np.int64)),
            np.hstack([old.mean, values]),
            np.hstack([old.squares, 0 * values]),
        )
        while True:
            width, values = self._width[self._risky], atoms.mean[self._risky]
            self._atoms = atoms = atoms.pooled(np.where(width > 0, values // np.where(width > 0, width, 1), values))
            sizes = np.diff(ragged.run_starts(atoms.choice, atoms.successor), append=len(atoms.count))
            if sizes.max() <= max(_MOST_ATOMS, 2 ** self._risky.sum()):
                break
            spread = np.ptp(atoms.mean, axis=1, keepdims=True)
            self._width = np.where(self._width > 0, 2 * self._width, spread / 256)

    def _look_ahead(self, steps: Steps, values: np.ndarray) -> None:
        ahead = np.zeros((steps.step.max() + 2, len(values), len(steps.starts)))
        ahead[steps.step, :, steps.episode] = values.T
        for step in range(len(ahead) - 2, -1, -1):
            ahead[step] += self.task.discount * ahead[step + 1]
        for known, extreme in zip(self._ahead, (np.minimum, np.maximum), strict=True):
            seen = extreme.accumulate(extreme.reduce(ahead, axis=2)[::-1])[:0:-1].T
            extreme(known[:, : seen.shape[1]], seen, out=known[:, : seen.shape[1]])

    def _beyond(self, choices: np.ndarray, signs: np.ndarray, ranges: np.ndarray | int) -> np.ndarray:
        """By signal and choice, the furthest total seen from the choice's earliest step on, and some ranges more."""
        spread = self._ahead[1, :, 0] - self._ahead[0, :, 0]
        step = np.where(self.visits[choices], self._earliest[choices], 0)
        seen = self._ahead[(signs > 0).astype(int), np.arange(len(signs))][:, step]
        spread = np.where(spread > 1e-12 * np.abs(self._ahead).max(axis=(0, 2)), spread, 1)
        beyond = seen + (signs * spread)[:, None] * ranges
        # Sums gather rounding errors, which would take them off any lattice that the signal is on.
        for signal in np.flatnonzero(self._risky):
            if cell := lattices.spacing(self._atoms.mean[signal]):
                beyond[signal] = cell * np.rint(beyond[signal] / cell)
        return beyond

    def _model(
        self,
        random: np.random.Generator | None,
        extra: np.ndarray,
        weight: np.ndarray,
        ending: np.ndarray,
        sharpening: int = 1,
    ) -> MDP:
        """The outcomes seen and, at each `extra` choice, one that ends the episode."""
        task, atoms, size = self.task, self._atoms, len(self._starts)
        seen, values, starts = atoms.count.astype(float), atoms.mean, self._starts
        if random is not None:
            seen, starts = (random.standard_gamma(sharpening * counts) / sharpening for counts in (seen, starts))
            error = ~self._risky[:, None] * np.sqrt(atoms.squares / sharpening) / atoms.count
            values = values + error * random.standard_normal(values.shape)
        if not starts.any():
            starts = self._allowed[0].any(axis=1).astype(float)
        choice, weight = np.append(atoms.choice, extra), np.append(seen, weight)
        successor = np.append(atoms.successor, np.full(len(extra), size))
        step, state, action = np.unravel_index(choice, self._allowed.shape)
        outcomes = Outcomes(
            task.states,
            task.actions,
            state,
            action,
            np.where(successor < size, successor, state),
            weight / np.bincount(choice, weight)[choice],
            dict(zip(self.names, np.hstack([values, ending]), strict=True)),
            successor == size,
            step,
            0 if task.by_step else None,
        )
        labels, total = task.states.values, starts.sum()
        start = {labels[s]: starts[s] / total for s in np.flatnonzero(starts)}
        ended = [labels[s] for s in np.flatnonzero(~self._allowed.any(axis=(0, 2)))]
        return MDP(outcomes, horizon=task.horizon, discount=task.discount, start=start, terminal=ended)
