"""Tables in Parquet files."""

from pathlib import Path

import pandas as pd

from riskmdp.errors import InputError
from riskmdp.runtime import extras, memory

SUFFIXES = (".parquet", ".pq")


def read(file: Path) -> tuple[list[str], pd.DataFrame]:
    """The header, and the rows with their columns numbered."""
    extras.require("pyarrow", "parquet")
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, page_checksum_verification=True) as source:
            cells = source.metadata.num_rows * source.metadata.num_columns
            memory.require(32 * cells, f"Reading {file}", "Use a smaller table.")
            table = source.read().replace_schema_metadata()
        table.validate(full=True)
        # A DataFrame's index, once saved, is a column like the others, unless it had no name.
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        header = table.column_names
        frame = table.to_pandas(split_blocks=True, self_destruct=True)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Write it again.") from None
    frame.index = pd.RangeIndex(len(frame), name="row")
    return header, frame.set_axis(range(len(header)), axis=1)
