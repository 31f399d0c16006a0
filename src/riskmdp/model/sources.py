"""The files and tables that a user hands over."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from riskmdp.errors import InputError


def existing_file(path: Any) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"Give the path of a file, not a {type(path).__name__}.")
    file = Path(path).expanduser()
    try:
        if file.exists() and not file.is_file():
            raise InputError(f"{file} is a folder, pipe or device. Give the path of a file.")
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    return file


def given_table(table: Any, row: str, otherwise: str) -> pd.DataFrame:
    """A DataFrame with rows in it. Messages say what a `row` stands for, and what to do `otherwise`."""
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {row}s are not a table ({error}). Give a DataFrame, or {otherwise}.") from None
    if frame.empty:
        raise InputError(f"The table of {row}s has no rows. Give a row for each {row}.")
    return frame
