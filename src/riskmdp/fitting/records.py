"""A table of trials: its columns, its participants and its missed responses."""

import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.fitting.layout import Layout
from riskmdp.io import read_table
from riskmdp.model import cells
from riskmdp.model.labels import Labels, listing
from riskmdp.model.sources import given_table

UNKNOWN, BLANK = -1, -2
"""The codes of a cell that holds no known label, and of one that holds nothing."""

_NOTHING = {"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "."}


class Records:
    """The user's `table`, with its columns also under our names."""

    def __init__(
        self, trials: Any, layout: Layout, columns: Any, missed: Any, sheet: str | None, by_condition: bool
    ) -> None:
        mapping = layout.mapping(columns)
        self.table, self.unit = _table(trials, layout, mapping, sheet)
        header = list(self.table.columns)
        roles = layout.roles(header, mapping)
        if absent := [role for role in dict.fromkeys((*mapping, *layout.required)) if role not in roles]:
            raise InputError(
                f"The trials have no column for {listing(mapping.get(role, role) for role in absent)}; they have "
                f"{listing(header, 20)}. Add it, or say which it is: columns={{{absent[0]!r}: 'your name'}} "
                f"(--trial-column {absent[0]}=NAME on the command line)."
            )
        if twins := [name for name, role in zip(header, roles, strict=True) if role and roles.count(role) > 1]:
            raise InputError(f"The columns {listing(twins)} stand for the same thing. Keep one.")
        self.columns = {role: self.table.iloc[:, position] for position, role in enumerate(roles) if role}
        self.keys = ["participant", "condition"] if by_condition and "condition" in self.columns else ["participant"]
        codes = [missed] if np.isscalar(missed) else list(() if missed is None else missed)
        self.missed = Labels(codes, "missed response")

    def __len__(self) -> int:
        return len(self.table)

    def locate(self, position: int) -> str:
        return f"{self.unit} {self.table.index[position]}"

    def cell(self, role: str, position: int) -> Any:
        return self.columns[role].iloc[[position]].tolist()[0]

    def distinct(self, role: str) -> tuple[np.ndarray, list[Any]]:
        """A column's values in order of appearance, and each row's place among them; -1 for an empty cell."""
        try:
            codes, values = pd.factorize(self.columns[role])
        except TypeError:
            codes, values = pd.factorize(self.columns[role].map(_hashable))
        return codes, values.tolist()

    def filled(self, role: str) -> tuple[np.ndarray, list[Any]]:
        codes, values = self.distinct(role)
        for position in np.flatnonzero(codes < 0)[:1]:
            raise InputError(f"The {role} in {self.locate(position)} is empty. Fill it in.")
        return codes, values

    def codes(self, role: str, labels: Labels, response: bool = False) -> np.ndarray:
        """Each cell's code among the labels, or UNKNOWN or BLANK. The user's codes for a missed response are blank."""

        def code(value: Any) -> int:
            if response and _find(self.missed, value) >= 0:
                return BLANK
            found = _find(labels, value)
            return BLANK if found < 0 and _is_nothing(value) else found

        codes, values = self.distinct(role)
        return np.array([*map(code, values), BLANK], np.int64)[codes]

    def numbers(self, role: str) -> np.ndarray:
        """NaN where there is none."""
        column = self.columns[role]
        if column.dtype.kind not in "iufb":
            column = column.astype(object).mask(column.astype(object).map(_is_nothing))
        return cells.numbers(column, role, self.locate, cells.uses_decimal_commas([column]))

    def rank(self, role: str) -> np.ndarray:
        """A number to sort by: the cells' own if they are numbers, and otherwise as each participant meets them."""
        codes, values = self.filled(role)
        with suppress(TypeError, ValueError):
            numbers = np.array(values, float)
            if numbers.ndim == 1 and len(np.unique(numbers)) == len(values):
                return numbers.argsort().argsort()[codes]
        return self.first_met(role)

    def first_met(self, role: str) -> np.ndarray:
        """A number for each participant's values, in order of appearance."""
        codes, values = self.filled(role)
        return pd.factorize(self.filled("participant")[0] * len(values) + codes)[0]

    def groups(self, order: np.ndarray) -> Iterator[tuple[dict[str, Hashable], np.ndarray]]:
        """Each subject's key and positions, as they come in `order`."""
        coded = [self.filled(role) for role in self.keys]
        group = np.ravel_multi_index([codes for codes, _ in coded], [len(values) for _, values in coded])
        order = order[np.argsort(group[order], kind="stable")]
        for positions in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
            labels = (values[codes[positions[0]]] for codes, values in coded)
            yield dict(zip(self.keys, labels, strict=True)), positions


def _table(trials: Any, layout: Layout, mapping: Mapping[str, str], sheet: str | None) -> tuple[pd.DataFrame, str]:
    if isinstance(trials, str | PathLike):
        table = read_table(trials, lambda header: layout.roles(header, mapping), layout.labels, sheet)
        return table, table.index.name
    return given_table(trials, "trial", "the path of a file").copy(), "row"


def _hashable(cell: Any) -> Any:
    if pd.api.types.is_hashable(cell):
        return cell
    return tuple(map(_hashable, cell)) if isinstance(cell, list | np.ndarray) else str(cell)


def _is_nothing(cell: Any) -> bool:
    return str(cell).strip().casefold() in _NOTHING


def _find(labels: Labels, value: Any) -> int:
    """A column of whole numbers with gaps in it is often saved as 1.0, 2.0, ..."""
    found = labels.get(value)
    whole = re.fullmatch(r"\s*(-?\d+)\.0+\s*", str(value))
    return found if found >= 0 else labels.get(whole[1] if whole else str(value).strip())
