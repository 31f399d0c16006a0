"""One HTML file that holds its data, its script and its charting library."""

import json
import math
from collections.abc import Iterable
from html import escape
from importlib.resources import files as package_files
from os import PathLike
from string import Template
from typing import Any

import numpy as np

from riskmdp.errors import InputError, TooLarge, number
from riskmdp.measures.cvar import CVaR
from riskmdp.model.labels import spell
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.wording import counted
from riskmdp.report.comparison import Choice, Comparison
from riskmdp.report.habits import EPISODES
from riskmdp.runtime import extras, files

TAILS = (1, 0.75, 0.5, 0.3, 0.2, 0.1, 0.05)
_MOST_TAILS, _MOST_CELLS, _MOST_ROWS, _BINS = 100, 10_000, 500, 48


def write(
    mdp: MDP,
    path: str | PathLike[str],
    *,
    tails: Iterable[float] = TAILS,
    title: str = "What caution buys",
    tolerance: float | None = None,
) -> Comparison:
    """Write a page that works offline, with a slider over `tails`. Tail 1 is always there, for comparison."""
    extras.require("plotly", "report")
    from plotly.offline import get_plotlyjs

    if not isinstance(tails, Iterable):
        raise InputError(f"tails must be a list, such as [0.5, 0.1], not {tails!r}.")
    falling = sorted({1.0, *(number("Each tail", tail, 0, 1) for tail in tails)}, reverse=True)
    if len(falling) > _MOST_TAILS:
        raise TooLarge(f"A report takes at most {_MOST_TAILS} tails, not {len(falling):,}. Give fewer.")
    with files.replacing(path) as draft:  # first, so that a bad path is refused before the work
        comparison = Comparison(checked_model(mdp), falling, tolerance)
        parts = {name: _asset(f"page.{name}") for name in ("css", "js")}
        # With no "<" in it, no label can close the script element that holds the data.
        data = json.dumps(_data(comparison), allow_nan=False).replace("<", "\\u003c")
        page = Template(_asset("page.html")).substitute(parts, title=escape(title), data=data, plotly=get_plotlyjs())
        draft.write_text(page, "utf-8", errors="replace")
    return comparison


def _asset(name: str) -> str:
    return package_files(__package__).joinpath(name).read_text("utf-8")


def _data(comparison: Comparison) -> dict[str, Any]:
    mdp, geometry = comparison.mdp, comparison.mdp.geometry
    choices = [choice for choice in (*comparison.whole, *comparison.nested) if isinstance(choice, Choice)]
    mapped = geometry if geometry is not None and math.prod(geometry.shape) <= _MOST_CELLS else None
    shown = np.arange(len(mdp.state_labels))
    if not mapped and len(shown) > _MOST_ROWS:
        shown = np.sort(np.argsort(-sum(choice.habits.visits for choice in choices), kind="stable")[:_MOST_ROWS])
    centres, width = _bins(choices)
    return {
        "model": _summary(mdp),
        "total": mdp.total,
        "notes": comparison.notes,
        "episodes": EPISODES,
        "tails": comparison.tails,
        "states": [spell(mdp.state_labels.values[state]) for state in shown],
        "statesLeftOut": len(mdp.state_labels) - len(shown),
        "actions": list(map(spell, mdp.action_labels.values)),
        "map": mapped
        and {
            "shape": list(map(int, mapped.shape)),
            "cells": mapped.cells.tolist(),
            "ends": [f"{r:+g}" if ends else None for r, ends in zip(mapped.reward, mapped.terminal, strict=True)],
            "ways": list(map(mapped.way, mdp.action_labels.values)),
            "starts": mdp.process.start.tolist(),
        },
        "centres": centres.tolist(),
        "width": width,
        "neutralCvar": [_finite(comparison.neutral.cvar[tail]) for tail in comparison.tails],
        **{
            family: [
                {"refused": choice} if isinstance(choice, str) else _choice(comparison, choice, tail, shown, centres)
                for choice, tail in zip(getattr(comparison, family), comparison.tails, strict=True)
            ]
            for family in ("whole", "nested")
        },
    }


def _summary(mdp: MDP) -> str:
    starts = list(map(spell, mdp.start))
    start = f"one of {len(starts):,} states" if len(starts) > 1 else starts[0]
    return (
        f"{counted(len(mdp.state_labels), 'state')}, {counted(len(mdp.action_labels), 'action')}, "
        f"discount {mdp.discount:g}"
        + (f", horizon {mdp.horizon:,}" if mdp.horizon else "")
        + f". Start: {start}{' (the first state, as none was given)' * mdp.start_assumed}."
    )


def _bins(choices: list[Choice]) -> tuple[np.ndarray, float]:
    """The centres and width of bars that all the histograms share: one for each outcome, if those are few."""
    ends = np.array([choice.returns.quantile([0.001, 0.999]) for choice in choices])
    step = float(ends.max() - ends.min()) / _BINS or 1.0
    outcomes = np.concatenate([choice.returns.outcomes for choice in choices])
    distinct = outcomes[np.unique(np.round(outcomes / step * 1e3), return_index=True)[1]]
    if len(distinct) <= _BINS:
        return distinct, float(np.clip(np.diff(distinct).min(initial=np.inf), step / 2, 4 * step))
    if np.allclose(outcomes, outcomes.round(), rtol=0, atol=1e-9):  # or some bars would hold more whole numbers
        step = math.ceil(step)
    return ends.min() + step * np.arange(math.ceil(np.ptp(ends) / step) + 1), step


def _choice(
    comparison: Comparison, choice: Choice, tail: float, shown: np.ndarray, centres: np.ndarray
) -> dict[str, Any]:
    returns, mdp = choice.returns, comparison.mdp
    in_tail = tail * CVaR(tail).apply(mdp.sign * returns.outcomes, returns.probabilities)[1]
    bar = np.searchsorted((centres[1:] + centres[:-1]) / 2, returns.outcomes)
    return {
        "value": _finite(choice.result.value),
        "bounds": list(map(_finite, choice.result.bounds)),
        "mean": _finite(choice.cvar[1.0]),
        "cvar": _finite(choice.cvar[tail]),
        "frontierCvar": [_finite(choice.estimated_cvar(other)) for other in comparison.tails],
        "inTail": np.bincount(bar, in_tail, len(centres)).round(7).tolist(),
        "chance": np.bincount(bar, returns.probabilities, len(centres)).round(7).tolist(),
        "action": choice.habits.action[shown].tolist(),
        "share": choice.habits.share[shown].round(2).tolist(),
        "visits": choice.habits.visits[shown].round(6).tolist(),
    }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
