"""A policy as a table of its rules."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io.tables import read_table
from riskmdp.model import cells
from riskmdp.model.columns import roles
from riskmdp.model.labels import listing, spell
from riskmdp.model.table import numbered_steps
from riskmdp.policies.policy import Policy
from riskmdp.runtime import files

Rules = dict[Any, dict[Any, float]]


def rules_table(policy: Policy) -> pd.DataFrame:
    """`policy.table()`, with labels as they are typed and with all that is needed to follow a budget."""
    table = policy.table()
    for name in ("state", "action"):
        if table[name].dtype == object:
            table[name] = table[name].map(spell)
    if policy.budget is not None:
        table = table.assign(opening_budget=policy.sign * policy.budget.start, discount=policy.budget.discount)
    return table


def export(policy: Policy, path: str | PathLike[str]) -> None:
    """Write a policy's rules as CSV."""
    if Path(path).suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"The table is written as CSV, which any spreadsheet opens. End the name {path} in .csv.")
    files.write_csv(rules_table(policy), path)


def read_rules(path: str | PathLike[str]) -> Rules | list[Rules]:
    """`{state: {action: probability}}`, or a list of those by step if the file has a `step` column."""
    frame = read_table(path, lambda header: roles(header, None), [("state",), ("action",)])
    header = list(frame.columns)
    frame.columns = names = roles(header, None)
    if (
        any(names.count(name) != 1 for name in ("state", "action"))
        or max(map(names.count, ("step", "probability"))) > 1
    ):
        raise InputError(f"A policy file needs one column each for 'state' and 'action'. Found {listing(header)}.")
    if "budget_from" in names:
        raise InputError("A table cannot hold a policy's budget. Give the saved policy, or its objective.")

    def locate(position: int) -> str:
        return f"{frame.index.name} {frame.index[position]}"

    for position in np.flatnonzero(frame[["state", "action"]].isna().any(axis=1))[:1]:
        raise InputError(f"The state or action in {locate(position)} is empty. Fill it in.")
    chance, step = np.ones(len(frame)), np.zeros(len(frame), int)
    if "probability" in names:
        column = frame["probability"]
        chance = cells.numbers(column, "probability", locate, cells.uses_decimal_commas([column]))
    if "step" in names:
        step = numbered_steps(cells.numbers(frame["step"], "step", locate, False), locate)[0]
    by_step: list[Rules] = [{} for _ in range(step.max() + 1)]
    for when, state, action, weight in zip(step, frame["state"], frame["action"], chance, strict=True):
        choices, action = by_step[when].setdefault(_unguarded(state), {}), _unguarded(action)
        choices[action] = choices.get(action, 0) + weight
    return by_step if "step" in names else by_step[0]


def _unguarded(label: Any) -> Any:
    """Without the apostrophe that kept a spreadsheet from running it as a formula."""
    return re.sub(r"^'(?=\s*[=+\-@])", "", label) if isinstance(label, str) else label
