"""Outcomes from a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.model import cells
from riskmdp.model.columns import LABELS, checked_roles
from riskmdp.model.labels import Labels
from riskmdp.model.outcomes import Outcomes
from riskmdp.model.sources import given_table
from riskmdp.runtime import threads


def outcomes_from_table(table: Any, columns: Mapping[str, str] | None, unit: str = "row") -> Outcomes:
    """Messages call a row `unit` and give its label in the table's index."""
    frame = given_table(table, "outcome", "use read for a file")
    names = checked_roles(list(frame.columns), columns)
    frame = frame.set_axis(names, axis=1).drop(columns="", errors="ignore")

    def locate(position: int) -> str:
        return f"{unit} {frame.index[position]}"

    pays = "reward" if "reward" in frame else "cost"
    decimal_comma = cells.uses_decimal_commas([frame["probability"], frame[pays]])

    def numbers(name: str) -> np.ndarray:
        return cells.numbers(frame[name], name, locate, decimal_comma)

    signals = {pays: numbers(pays)}
    unused = {}
    for name in frame.columns.difference([*LABELS, "probability", pays, "terminal", "step"], sort=False):
        try:
            values = numbers(name)
            for position in np.flatnonzero(~np.isfinite(values))[:1]:
                raise InputError(f"The {name} in {locate(position)} is empty or not finite. Fill in a number.")
            signals[name] = values
        except InputError as error:  # it may well hold notes, so this is a fault only if it is asked for
            unused[name] = str(error)

    states, (state, next_state) = _coded(frame, ["state", "next_state"], locate)
    actions, (action,) = _coded(frame, ["action"], locate)
    never = np.zeros(len(frame), bool)
    terminal = cells.flags(frame["terminal"], "terminal", locate) if "terminal" in frame else never
    step, first_step = numbered_steps(numbers("step"), locate) if "step" in frame else (never.astype(np.int8), None)
    for position in np.flatnonzero((state < 0) | (action < 0) | ((next_state < 0) & ~terminal))[:1]:
        name = "state" if state[position] < 0 else "action" if action[position] < 0 else "next_state"
        raise InputError(f"The {name} in {locate(position)} is empty. Fill it in.")
    np.copyto(next_state, state, where=next_state < 0)
    probability = numbers("probability")
    return Outcomes(
        states, actions, state, action, next_state, probability, signals, terminal, step, first_step, locate, unused
    )


def _coded(frame: pd.DataFrame, names: list[str], locate: cells.Locate) -> tuple[Labels, list[np.ndarray]]:
    """Labels shared by some columns, in order of appearance, and each column's codes; -1 where empty."""

    def factorized(name: str) -> tuple[np.ndarray, pd.Index]:
        try:
            codes, distinct = pd.factorize(frame[name])
        except TypeError:
            where = locate(int(np.argmin(frame[name].map(pd.api.types.is_hashable))))
            raise InputError(f"The {name} in {where} cannot be a label. Use text, a number or a tuple.") from None
        if isinstance(distinct, pd.CategoricalIndex):
            distinct = distinct.categories[distinct.codes]
        return codes, distinct.to_flat_index()

    codes, distinct = zip(*threads.each(factorized, names, len(frame)), strict=True)
    if len({labels.dtype for labels in distinct}) > 1:  # or whole numbers would become floats
        distinct = tuple(labels.astype(object) for labels in distinct)
    shared, labels = pd.factorize(pd.concat([pd.Series(labels) for labels in distinct], ignore_index=True))
    parts = np.split(shared, np.cumsum([len(labels) for labels in distinct])[:-1])
    coded = [np.append(part, -1).astype(np.int32)[own] for part, own in zip(parts, codes, strict=True)]
    plain = isinstance(labels.dtype, np.dtype) and labels.dtype.kind == "i"
    return Labels(labels.astype(np.int64).rename(names[0]) if plain else labels.tolist(), names[0]), coded


def numbered_steps(step: np.ndarray, locate: cells.Locate) -> tuple[np.ndarray, int]:
    for position in np.flatnonzero(~((step >= 0) & (step < 2**31) & (step == step.round())))[:1]:
        raise InputError(f"The step in {locate(position)} is {step[position]:g}. Give each row a whole number.")
    present = np.unique(step)
    first = int(min(present[0], 1))
    for absent in np.flatnonzero(present != first + np.arange(len(present)))[:1]:
        raise InputError(f"No row has step {first + absent}. Number the steps from 0 or 1, without gaps.")
    return (step - first).astype(np.int32), first
