"""Models and policies from files, and back."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from riskmdp.io.tables import read_table
from riskmdp.model import columns as model_columns
from riskmdp.model.mdp import MDP
from riskmdp.model.table import outcomes_from_table

__all__ = ["read", "read_table"]


def read(
    path: str | PathLike[str], *, columns: Mapping[str, str] | None = None, sheet: str | None = None, **settings: Any
) -> MDP:
    """A model from a CSV, TSV, Excel or Parquet file with a row per outcome.

    `sheet` names the sheet, if a workbook holds several models. See `MDP.from_table` for `columns`, and
    `MDP` for the settings.
    """
    table = read_table(
        path,
        roles=lambda header: model_columns.roles(header, columns),
        label_groups=[("state", "next_state"), ("action",)],
        sheet=sheet,
    )
    return MDP(outcomes_from_table(table, columns, unit=table.index.name), **settings)
