"""A comparison as the plain data that the page's script draws."""

import math
from typing import Any

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.model.geometry import Geometry
from riskmdp.model.labels import spell
from riskmdp.model.mdp import MDP
from riskmdp.model.wording import counted
from riskmdp.report.comparison import Choice, Comparison
from riskmdp.report.habits import EPISODES

_MOST_CELLS, _MOST_ROWS, _BINS = 10_000, 500, 48


def page_data(comparison: Comparison) -> dict[str, Any]:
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
        "map": _map(mdp, mapped) if mapped else None,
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


def _map(mdp: MDP, geometry: Geometry) -> dict[str, Any]:
    return {
        "shape": list(map(int, geometry.shape)),
        "cells": geometry.cells.tolist(),
        "ends": [f"{r:+g}" if ends else None for r, ends in zip(geometry.reward, geometry.terminal, strict=True)],
        "ways": list(map(geometry.way, mdp.action_labels.values)),
        "starts": mdp.process.start.tolist(),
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
