"""The user's names for states and actions."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError

_MOST_COMPARED = 100_000


def spell(label: Any) -> str:
    """A label as it is typed on the command line: the cell (3, 0) is `3,0`."""
    return ",".join(map(spell, label)) if isinstance(label, tuple) else str(label)


def listing(items: Iterable[Any], most: int = 8) -> str:
    shown = [repr(item) for item, _ in zip(items, range(most + 1), strict=False)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


class Labels:
    """Labels in a fixed order. A label's position is its code in the arrays."""

    def __init__(self, labels: Iterable[Hashable], kind: str) -> None:
        if not isinstance(labels, pd.Index):
            given = list(labels)
            mixed = len(set(map(type, given))) > 1
            labels = pd.Index(given, dtype=object if mixed else None, tupleize_cols=False, name=kind)
        self.index: pd.Index = labels
        self.kind = kind

    @cached_property
    def values(self) -> list[Any]:
        if self.index.dtype != object or self.index.nlevels > 1:
            return list(self.index.tolist())
        return [label.item() if isinstance(label, np.generic) else label for label in self.index.tolist()]

    @cached_property
    def spellings(self) -> list[str]:
        if not isinstance(index := self.index, pd.MultiIndex):
            return list(map(spell, self.values))
        levels = (np.array(Labels(level, self.kind).spellings, object) for level in index.levels)
        return list(map(",".join, zip(*map(np.take, levels, index.codes), strict=True)))

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.values)}

    @cached_property
    def _codes_by_spelling(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.spellings)}

    def __len__(self) -> int:
        return len(self.index)

    def get(self, label: Any) -> int:
        """The code of a label, given as itself or as it is spelt; -1 if there is none."""
        try:
            return self._codes[label]
        except (KeyError, TypeError):
            text = spell(tuple(label) if isinstance(label, list | np.ndarray) else label)
            squeezed = unicodedata.normalize("NFC", text).strip("()").replace(", ", ",")
            return self._codes_by_spelling.get(text, self._codes_by_spelling.get(squeezed, -1))

    def code(self, label: Any, role: str = "") -> int:
        if (code := self.get(label)) < 0:
            raise InputError(
                f"Unknown {role or self.kind} {label!r}. Use one of the {len(self):,} {self.kind}s: "
                f"{listing(self.values)}."
            )
        return code

    def lookalikes(self, label: Any) -> str:
        """A sentence about labels that differ from this one only in case, punctuation or a final .0, if any do."""

        def outline(label: Any) -> str:
            return re.sub(r"\.0+$|[\W_]", "", unicodedata.normalize("NFKC", spell(label))).casefold()

        wanted = outline(label)
        twins = [other for other in self.values[:_MOST_COMPARED] if outline(other) == wanted and other != label]
        alike = wanted and any(isinstance(twin, str) for twin in (label, *twins)) and twins
        return f" Labels stay as typed, so {label!r} is not {listing(twins)}." if alike else ""

    def codes_of(self, other: "Labels") -> np.ndarray:
        """Our code for each of another set's labels; -1 where there is none."""
        if other.index.equals(self.index):
            return np.arange(len(self))
        return np.array([self.get(label) for label in other.values], np.int64)
