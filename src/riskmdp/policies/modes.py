"""Memory that takes one of finitely many values, such as a risk level or a total on a lattice."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Seen(NamedTuple):
    """Steps that a policy has just taken, an entry each. Codes are the policy's own."""

    mode: np.ndarray
    step: np.ndarray
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    signals: Mapping[str, np.ndarray]
    """By name, as the user gave them. The reward or cost is first."""


class Draws(NamedTuple):
    """The modes that may come next: for which entry (in rising order), the mode, and its chance."""

    which: np.ndarray
    mode: np.ndarray
    probability: np.ndarray

    @classmethod
    def certain(cls, mode: np.ndarray) -> "Draws":
        return cls(np.arange(len(mode)), mode, np.ones(len(mode)))

    def sampled(self, random: np.random.Generator, entries: np.ndarray | None = None) -> np.ndarray:
        """One mode for each entry, or for each of those given."""
        count = int(self.which[-1]) + 1
        entries = np.arange(count) if entries is None else entries
        if count == len(self.which):
            return self.mode[entries]
        first = np.searchsorted(self.which, np.arange(count + 1))
        # Each entry's chances add up to 1, so entry i owns the stretch from i to i + 1.
        landed = np.searchsorted(np.cumsum(self.probability), entries + random.random(len(entries)), "right")
        return self.mode[np.clip(landed, first[entries], first[entries + 1] - 1)]


@dataclass(frozen=True, eq=False)
class Modes(ABC):
    """A rule for a whole number held in memory. A policy's pieces have their edges in that number.

    Fields are arrays, numbers, text or tuples of these, so that a policy stays plain data.
    """

    @abstractmethod
    def begin(self, state: np.ndarray) -> Draws:
        """The mode on beginning an episode in each state."""

    @abstractmethod
    def after(self, seen: Seen) -> Draws:
        """The mode after each step that does not end the episode."""

    @abstractmethod
    def meaning(self, mode: np.ndarray) -> dict[str, np.ndarray]:
        """What each mode stands for, as columns of a table that a person can read."""

    @property
    def watched(self) -> tuple[str, ...]:
        """The further signals that `after` reads."""
        return ()
