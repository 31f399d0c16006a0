"""Models and policies from files."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from riskmdp.io.text import read_table
from riskmdp.model import columns as model_columns
from riskmdp.model.mdp import MDP
from riskmdp.model.table import outcomes_from_table


def read(path: str | PathLike[str], *, columns: Mapping[str, str] | None = None, **settings: Any) -> MDP:
    """A model from a CSV or TSV file with a row per outcome. See `MDP` and `MDP.from_table`."""
    table = read_table(
        path,
        roles=lambda header: model_columns.roles(header, columns),
        label_groups=[("state", "next_state"), ("action",)],
    )
    return MDP(outcomes_from_table(table, columns, unit="line"), **settings)
