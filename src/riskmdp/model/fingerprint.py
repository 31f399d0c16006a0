"""Telling whether two models are the same."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np
from pandas.util import hash_array

from riskmdp.model.labels import Labels, spell
from riskmdp.model.outcomes import Outcomes

_BLOCK = 2**15  # outcomes that fit in the processor's cache


class Fingerprint:
    """A digest of a model, given by `str`. It is worked out on first use, as most solves never need it."""

    def __init__(self, source: str | Callable[[], str]) -> None:
        self._source = source

    @classmethod
    def of(
        cls, outcomes: Outcomes, start: dict[Hashable, float], discount: float, horizon: int | None
    ) -> "Fingerprint":
        return cls(partial(_digest, outcomes, start, discount, horizon))

    @cached_property
    def _text(self) -> str:
        return self._source if isinstance(self._source, str) else self._source()

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint | str) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fingerprint, (self._text,)


def _digest(outcomes: Outcomes, start: dict[Hashable, float], discount: float, horizon: int | None) -> str:
    """Neither the order of the rows nor the rounding errors of a file format change it."""
    states, actions = _hashed(outcomes.states), _hashed(outcomes.actions)
    names = sorted(outcomes.signals)
    signals = [outcomes.signals[name] for name in names]

    def block(begin: int) -> int:
        part = slice(begin, begin + _BLOCK)
        links = states[outcomes.state[part]], actions[outcomes.action[part]], states[outcomes.next_state[part]]
        numbers = (_rounded(column[part]) for column in (outcomes.probability, *signals))
        return _unordered(*links, outcomes.step[part], outcomes.terminal[part], *numbers)

    rows = sum(map(block, range(0, len(outcomes.state), _BLOCK))) % 2**64
    begins = _unordered(_hashed(Labels(start, "state")), _rounded(np.array(list(start.values()))))
    return hashlib.sha256(repr((rows, begins, names, discount, horizon)).encode()).hexdigest()[:16]


def _hashed(labels: Labels) -> np.ndarray:
    texts = [  # a set prints in an order that differs from run to run
        spell(tuple(sorted(map(spell, label)))) if isinstance(label, frozenset) else text
        for label, text in zip(labels.values, labels.spellings, strict=True)
    ]
    return hash_array(np.array(texts, object), categorize=False)


def _rounded(values: np.ndarray) -> np.ndarray:
    """The bits of each number, to about eleven digits."""
    return ((values + 0.0).astype(np.float64).view(np.uint64) + np.uint64(2**15)) >> np.uint64(16)


def _unordered(first: np.ndarray, *others: np.ndarray) -> int:
    for column in others:
        first = hash_array(first + column.astype(np.uint64))
    return int(first.sum())
