"""Models and policies from files, and back."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from riskmdp import worlds
from riskmdp.errors import InputError
from riskmdp.io.tables import read_table
from riskmdp.model import columns as model_columns
from riskmdp.model.mdp import MDP
from riskmdp.model.sources import existing_file
from riskmdp.model.table import outcomes_from_table

__all__ = ["read", "read_table"]


def read(
    path: str | PathLike[str], *, columns: Mapping[str, str] | None = None, sheet: str | None = None, **settings: Any
) -> MDP:
    """A model from a CSV, TSV, Excel or Parquet file with a row per outcome.

    `sheet` names the sheet, if a workbook holds several models. See `MDP.from_table` for `columns`, and
    `MDP` for the settings. A name that ends in .map is a grid world's; see `worlds.read_map`.
    """
    if (file := existing_file(path)).suffix.lower() == ".map":
        return worlds.read_map(file, **settings)
    table = read_table(
        path,
        roles=lambda header: model_columns.roles(header, columns),
        label_groups=[("state", "next_state"), ("action",)],
        sheet=sheet,
    )
    if len(table.columns) == 1:
        raise InputError(
            f"{file} has no header that names its columns. Separate them with commas, tabs, semicolons or bars; "
            f"or, if it is a grid's map, end its name in .map."
        )
    return MDP(outcomes_from_table(table, columns, unit=table.index.name), **settings)
