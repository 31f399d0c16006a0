"""Tables in Parquet files."""

from pathlib import Path
from typing import Any

import pandas as pd

from riskmdp.errors import InputError
from riskmdp.runtime import extras, interruptible, memory

SUFFIXES = (".parquet", ".pq")


def read(file: Path) -> tuple[list[str], pd.DataFrame]:
    """The header, and the rows with their columns numbered."""
    extras.require("pyarrow", "parquet")
    import pyarrow.parquet

    try:
        shape = pyarrow.parquet.read_metadata(file)
        memory.require(32 * shape.num_rows * shape.num_columns, f"Reading {file}", "Use a smaller table.")
        table = interruptible.call(_contents, file)
        table.validate(full=True)
        # A DataFrame's index, once saved, is a column like the others, unless it had no name.
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        header = table.column_names
        frame = table.to_pandas(split_blocks=True, self_destruct=True)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Write it again.") from None
    frame.index = pd.RangeIndex(len(frame), name="row")
    return header, frame.set_axis(range(len(header)), axis=1)


def _contents(file: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(file, page_checksum_verification=True) as source:
        return source.read().replace_schema_metadata()
