"""The one reader of tables, whether CSV, TSV, Excel or Parquet."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io import excel, parquet, text
from riskmdp.io.header import Roles, Wanted
from riskmdp.io.typed import typed_labels
from riskmdp.model.sources import existing_file


def read_table(
    path: str | PathLike[str], roles: Roles, label_groups: Sequence[Sequence[str]], sheet: str | None = None
) -> pd.DataFrame:
    """A file's table without its empty rows. The index numbers its lines or rows, and is named for which.

    `roles` gives our names for a header's cells. Columns whose roles are in one of `label_groups` share
    labels: integers if every one prints back as typed, and otherwise text.
    """
    file, wanted = existing_file(path), Wanted(roles, label_groups)
    if file.suffix.lower() in excel.SUFFIXES:
        header, frame = excel.read(file, wanted, sheet)
    elif sheet is not None:
        raise InputError(f"{file} is not a workbook, so it has no sheet {sheet!r}. Leave the sheet out.")
    elif file.suffix.lower() in parquet.SUFFIXES:
        header, frame = parquet.read(file)
    else:
        header, frame = text.read(file, wanted)
    for group in wanted.positions(header):
        for position, labels in zip(group, typed_labels([frame[position] for position in group]), strict=True):
            frame[position] = labels
    frame = _without_empty_rows(frame, wanted.labels(header))
    if frame.empty:
        raise InputError(f"{file} has a header and no rows. Add the rows.")
    return frame.set_axis(header, axis=1)


def _without_empty_rows(frame: pd.DataFrame, labels: list[int]) -> pd.DataFrame:
    empty = frame[frame[labels[0]].isna()] if labels else frame
    for column in frame:
        empty = empty[empty[column].isna() | (empty[column].astype(str).str.strip() == "")]
    return frame.drop(index=empty.index) if len(empty) else frame
