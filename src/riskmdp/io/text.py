"""The one reader of delimited text."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.runtime import memory

Roles = Callable[[list[str]], list[str]]

_ENCODING = "utf-8-sig"
_SEPARATORS = ",\t;|"
_LINES_SEARCHED = 50
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_table(path: str | PathLike[str], roles: Roles, label_groups: Sequence[Sequence[str]]) -> pd.DataFrame:
    """A file's table, indexed by line number.

    `roles` gives our names for a header's cells. Columns whose roles are in one of `label_groups` share
    labels: integers if every one prints back as typed, and otherwise text.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"Give the path of a file, not a {type(path).__name__}. For a table, use from_table.")
    file = Path(path).expanduser()
    wanted = {role for group in label_groups for role in group}
    try:
        memory.require(8 * file.stat().st_size, f"Reading {file}", "Use a smaller model.")
        above, separator, header = _find_header(file, roles, wanted)
        names = roles(header)
        frame = _rows(file, above, separator, len(header), [i for i, name in enumerate(names) if name in wanted])
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{file} is not a well-formed table: {str(error).strip().split('error: ')[-1]}. Close any open "
            f"quote, and put quotes round any cell that holds the separator."
        ) from None
    if frame.empty:
        raise InputError(f"{file} has a header and no rows. Add the rows.")
    for group in label_groups:
        _type_labels(frame, [position for position, name in enumerate(names) if name in group])
    return frame.set_axis(header, axis=1)


def _find_header(file: Path, roles: Roles, wanted: set[str]) -> tuple[int, str, list[str]]:
    """The line and separator that show most of the wanted columns, so that a title above is passed over."""
    with file.open(encoding=_ENCODING) as stream:
        lines = list(islice(stream, _LINES_SEARCHED))
    if any("\0" in line for line in lines):
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    candidates = [
        (above, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for above, line in enumerate(lines)
        if line.strip()
        for separator in _SEPARATORS
    ]
    if not candidates:
        raise InputError(f"{file} is empty. It needs a header and then its rows.")
    return max(candidates, key=lambda found: (len(wanted & set(roles(found[2]))), len(found[2])))


def _rows(file: Path, above: int, separator: str, width: int, labels: list[int]) -> pd.DataFrame:
    with file.open(encoding=_ENCODING) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        frame = pd.read_csv(
            stream,
            sep=separator,
            skiprows=above + 1,
            names=range(width + 1),  # the spare column catches a cell too many
            dtype=dict.fromkeys(labels, "category"),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            float_precision="round_trip",
        )
    if not isinstance(frame.index, pd.RangeIndex):  # pandas makes an index of a first row's surplus cells
        raise pd.errors.ParserError(f"line {above + 2} has more cells than the header")
    frame.index += above + 2
    for line in frame.index[frame.pop(width).notna()][:1]:
        raise pd.errors.ParserError(f"line {line} has more cells than the header")
    unlabelled = frame[frame[labels].isna().all(axis=1)].astype(object)
    blank = unlabelled.map(lambda cell: pd.isna(cell) or not str(cell).strip()).all(axis=1)
    return frame.drop(index=unlabelled.index[blank]) if len(unlabelled) else frame


def _type_labels(frame: pd.DataFrame, columns: list[int]) -> None:
    typed = {column: [str(text).strip() for text in frame[column].cat.categories] for column in columns}
    whole = all(_INTEGER.fullmatch(text) for texts in typed.values() for text in texts if text)
    for column, texts in typed.items():
        codes, labels = pd.factorize(
            np.array([None if not text else int(text) if whole else text for text in texts], object)
        )
        frame[column] = pd.Categorical.from_codes(np.append(codes, -1)[frame[column].cat.codes], labels)
