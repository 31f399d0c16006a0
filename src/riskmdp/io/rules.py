"""A policy as a table of its rules."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io.tables import read_table
from riskmdp.model import cells
from riskmdp.model.columns import roles
from riskmdp.model.labels import Labels, listing
from riskmdp.model.table import numbered_steps
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Decisions
from riskmdp.runtime import files, memory

Rules = dict[Any, Any]


def rules_table(policy: Policy) -> pd.DataFrame:
    """`policy.table()`, with labels as they are typed and with all that is needed to follow a budget."""
    memory.require(200 * len(policy.decisions.action), "The table of rules", "Save the policy instead.")
    table = replace(policy, states=_spelt(policy.states), actions=_spelt(policy.actions)).table()
    if policy.budget is not None:
        table = table.assign(opening_budget=policy.sign * policy.budget.start, discount=policy.budget.discount)
    return table


def _spelt(labels: Labels) -> Labels:
    return Labels(labels.spellings, labels.kind) if labels.index.dtype == object else labels


def first_rules(policy: Policy, nodes: int) -> pd.DataFrame:
    """The start of `policy.table()`, without making all of it, which may have millions of rows."""
    own = policy.decisions
    first_piece = own.first_piece[: nodes + 1] if len(own.first_piece) else np.arange(nodes + 1)
    first_choice = own.first_choice[: first_piece[-1] + 1]
    choices = first_choice[-1] if len(first_choice) else first_piece[-1]
    parts = (first_piece, own.edge[: first_piece[-1]], first_choice, own.weight[:choices], own.action[:choices])
    return replace(policy, decisions=Decisions(*parts)).table()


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
    states, actions = (map(_unguarded, frame[name].tolist()) for name in ("state", "action"))
    for when, state, action, weight in zip(step.tolist(), states, actions, chance.tolist(), strict=True):
        choices = by_step[when].setdefault(state, {})
        choices[action] = choices.get(action, 0) + weight
    return by_step if "step" in names else by_step[0]


def _unguarded(label: Any) -> Any:
    """Without the apostrophe that kept a spreadsheet from running it as a formula."""
    return re.sub(r"^'(?=\s*[=+\-@])", "", label) if isinstance(label, str) and label[:1] == "'" else label
