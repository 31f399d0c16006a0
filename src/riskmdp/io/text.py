"""Tables in delimited text."""

import csv
import warnings
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, TooLarge
from riskmdp.io.header import ROWS_SEARCHED, Wanted
from riskmdp.model import cells
from riskmdp.runtime import interruptible, memory, threads

_ENCODING = "utf-8-sig"
_SEPARATORS = ",\t;|"
# Labels are read as bytes of a fixed width, many times faster than as strings, and again if any was cut short.
_LABEL_WIDTHS = (16, 32, 128, 1024)


def read(file: Path, wanted: Wanted) -> tuple[list[str], pd.DataFrame]:
    """The header, and the rows below it with their columns numbered."""
    try:
        above, separator, header = _find_header(file, wanted)
        return header, _table(file, above, separator, len(header), wanted.labels(header))
    except UnicodeError:
        raise InputError(
            f"{file} is not UTF-8 text. Save it as 'CSV UTF-8' or, if it is a workbook or Parquet, end its name "
            f"in .xlsx or .parquet."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{file} is not a well-formed table: {str(error).strip().split('error: ')[-1]}. Close any open "
            f"quote, and put quotes round any cell that holds the separator."
        ) from None


def _find_header(file: Path, wanted: Wanted) -> tuple[int, str, list[str]]:
    """The rows above the header, the separator, and the header."""
    with file.open(encoding=_ENCODING) as stream:
        lines = list(islice(stream, ROWS_SEARCHED))
    if not "".join(lines).strip():
        raise InputError(f"{file} is empty. It needs a header and then its rows.")
    candidates = [
        (above, separator, row)
        for separator in _SEPARATORS
        for above, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        if row
    ]
    return max(candidates, key=lambda found: wanted.fit(found[2]))


def _table(file: Path, above: int, separator: str, columns: int, labels: list[int]) -> pd.DataFrame:
    others = [column for column in range(columns) if column not in labels]
    kinds: dict[int, Any] = {}
    cut_short, widths = labels, iter(_LABEL_WIDTHS)
    while True:
        if (width := next(widths, None)) is None:
            raise TooLarge(
                f"A label in column {cut_short[0] + 1} of {file} is over {_LABEL_WIDTHS[-1] - 1:,} bytes long. "
                f"Look for an open quote, or shorten it."
            )
        kinds |= dict.fromkeys(cut_short, f"S{width}")
        frame = _rows(file, above, separator, columns, kinds)
        cut_short = [column for column in cut_short if _bytes(frame[column])[:, -1].any()]
        if not cut_short:
            break
        memory.require(8 * width * len(frame) * len(cut_short), f"Reading {file}", "Use shorter labels.")
    # Beside decimal commas, 1.250 may be a thousand and more, which only its text can show.
    if cells.uses_decimal_commas([frame[column] for column in others]):
        frame = _rows(file, above, separator, columns, kinds | dict.fromkeys(others, str))
    decoded = threads.each(_decoded, [frame[column] for column in labels], len(frame) * len(labels))
    for column, texts in zip(labels, decoded, strict=True):
        frame[column] = texts
    return frame


def _rows(file: Path, above: int, separator: str, columns: int, kinds: dict[int, Any]) -> pd.DataFrame:
    memory.require(8 * file.stat().st_size, f"Reading {file}", "Use a smaller table.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        frame = interruptible.call(
            pd.read_csv,
            file,
            encoding=_ENCODING,
            compression=None,
            sep=separator,
            skiprows=above + 1,
            names=range(columns + 1),  # the spare column catches a cell too many
            dtype=kinds,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    if not frame.index.equals(pd.RangeIndex(len(frame))):  # pandas makes an index of a first row's surplus cells
        raise pd.errors.ParserError(f"line {above + 2} has more cells than the header")
    frame.index = pd.RangeIndex(above + 2, above + 2 + len(frame), name="line")
    for line in frame.pop(columns).dropna().index[:1]:
        raise pd.errors.ParserError(f"line {line} has more cells than the header")
    return frame


def _bytes(column: pd.Series) -> np.ndarray:
    return np.ascontiguousarray(column)[:, None].view(np.uint8)


def _decoded(column: pd.Series) -> pd.Categorical:
    """Text from fixed-width bytes, told apart eight bytes at a time so that each label is decoded once."""
    first, *rest = _bytes(column).view(np.int64).T
    codes, distinct = pd.factorize(first)
    for word in rest:
        if word.any():
            own, words = pd.factorize(word)
            codes, distinct = pd.factorize(codes * len(words) + own)
    labels = np.empty(len(distinct), column.dtype)
    labels[codes] = column.to_numpy()
    texts = b"\0".join(labels.tolist()).decode().split("\0")
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)
