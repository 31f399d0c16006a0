"""Labels as they were typed, so that `NA`, `007` and `7` stay apart."""

import unicodedata
from contextlib import suppress
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.model.labels import spell

_TEXT = np.dtypes.StringDType()


def cell_text(cell: Any) -> str:
    """A cell of a spreadsheet or Parquet file, as it would stand in a CSV."""
    if isinstance(cell, list | np.ndarray):
        return spell(tuple(cell))
    if pd.isna(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def typed_labels(columns: list[pd.Series]) -> list[Any]:
    """Columns that share labels: integers if all of them print back as typed, otherwise text; NaN if empty."""
    if all(isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" for column in columns):
        return columns
    coded = [_distinct(column) for column in columns]
    texts = np.strings.strip(np.concatenate([distinct for _, distinct in coded]))
    filled = texts != ""
    shared = np.full(len(texts), -1, np.int32)
    shared[filled], labels = pd.factorize(_integers_or_text(texts[filled]))
    kind = pd.CategoricalDtype(labels)
    parts = np.split(shared, np.cumsum([len(distinct) for _, distinct in coded])[:-1])
    return [
        pd.Categorical.from_codes(part[codes], dtype=kind, validate=False)
        for part, (codes, _) in zip(parts, coded, strict=True)
    ]


def _distinct(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's code, and the text of each code."""
    if column.dtype == object:
        column = column.map(cell_text)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.array.codes, column.cat.categories
    else:
        codes, distinct = pd.factorize(column)
    texts = distinct.tolist() if distinct.inferred_type == "string" else map(cell_text, distinct.tolist())
    return codes, np.array([*texts, ""], _TEXT)  # an empty cell's code is -1


def _integers_or_text(texts: np.ndarray) -> np.ndarray:
    with suppress(ValueError, OverflowError):
        if ((integers := texts.astype(np.int64)).astype(_TEXT) == texts).all():
            return integers
    # An accent may be stored with its letter or after it, and looks the same.
    return np.array([unicodedata.normalize("NFC", text) for text in texts.tolist()], object)
