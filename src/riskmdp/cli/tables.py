"""The tables and plots of the verbs that fit choices: printed, as JSON, and in the folder given by --out."""

import math
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any

from riskmdp.cli.options.models import refuse_overwriting
from riskmdp.cli.output import columns, records
from riskmdp.errors import InputError
from riskmdp.model.wording import counted, left_out
from riskmdp.runtime import extras, files

_MOST_ROWS = 40


def check_folder(given: Namespace, tables: list[str], sources: list[str]) -> None:
    """Refuse before the work what could not be written after it."""
    if given.plots and given.out is None:
        raise InputError("--plots needs --out, the folder to draw them in.")
    if given.plots:
        extras.require("matplotlib", "plot")
    if given.out is not None:
        for table in tables:
            for source in sources:
                refuse_overwriting(str(given.out / f"{table}.csv"), source)
        given.out.expanduser().mkdir(parents=True, exist_ok=True)


def write(given: Namespace, tables: Mapping[str, Any], plots: Mapping[str, Callable[[], Any]]) -> list[str]:
    """Write what was asked for, and say so."""
    if given.out is None:
        return ["", "Add --out FOLDER to write the full tables as CSV."]
    written = []
    for name, table in tables.items():
        files.write_csv(table.apply(_spelt), given.out / f"{name}.csv")
        written.append(f"{name}.csv")
    if given.plots:
        from riskmdp.plots import style

        for name, draw in plots.items():
            style.save(draw().figure, given.out / f"{name}.png")
        written.append(f"and {counted(len(plots), 'plot')}")
    return ["", f"Wrote to {given.out}: {', '.join(written)}"]


def _spelt(column: Any) -> Any:
    from riskmdp.model.labels import spell

    if column.dtype != object:
        return column
    return column.map(lambda cell: spell(cell) if isinstance(cell, tuple) else cell)


def stacked(tables: Mapping[str, Any]) -> Any:
    """Several models' tables as one."""
    import pandas as pd

    table = pd.concat([table.assign(model=name) for name, table in tables.items()], ignore_index=True)
    return table[["model", *table.columns.drop("model")]]


def data(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: records(table) for name, table in tables.items()}


def shown(title: str, table: Any) -> list[str]:
    rows = [list(map(_cell, row)) for row in table.head(_MOST_ROWS).itertuples(index=False)]
    return ["", title, *columns(list(table.columns), rows), *left_out(len(table) - _MOST_ROWS, "row")]


def _cell(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    if math.isnan(value):
        return ""
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.6g}"
