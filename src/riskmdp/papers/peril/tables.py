"""The numbers behind the figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from riskmdp.measures.cvar import CVaR
from riskmdp.model.labels import spell
from riskmdp.papers.peril.results import CHOICE, CHOICE_TAILS, Results, Study
from riskmdp.planning.levels import distortion_weights


def tables(results: Results) -> dict[str, pd.DataFrame]:
    returns, replays = results.uniform_returns, results.replays
    weights = {tail: distortion_weights(CVaR(tail), CHOICE.outcomes, CHOICE.probabilities) for tail in CHOICE_TAILS}
    steps = {
        figure: _stacked("tail", {tail: run.steps for tail, run in runs.items()}) for figure, runs in replays.items()
    }
    starts = {"line": results.line, "cliff": results.cliff, "pit": results.pit, "line, uniform policy": results.uniform}
    found = {
        "figure1": _stacked("tail", {tail: w.assign(cvar=w.distorted @ w.outcome) for tail, w in weights.items()}),
        "figure2": pd.DataFrame(results.tree.items(), columns=["quantity", "value"]),
        "figure3-returns": pd.DataFrame({"return": returns.outcomes, "probability": returns.probabilities}),
        "figure3-values": _values(results.uniform).drop(columns="actions"),
        "figure3-transitions": _transitions(results.uniform),
        "figure4-values": _values(results.line),
        "figure4-transitions": _transitions(results.line),
        "figure5-values": _values(results.cliff),
        "figure6": _stacked("panel", {figure: steps[figure] for figure in ("6a", "6b")}),
        "figure7": steps["7"],
        "start-values": _stacked("world", {name: study.starts.reset_index() for name, study in starts.items()}),
    }
    return {name: table.map(_spelt) for name, table in found.items()}


def _spelt(cell: Any) -> Any:
    return spell(cell) if isinstance(cell, tuple) else cell


def _stacked(name: str, parts: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=[name]).reset_index(name).reset_index(drop=True)


def _values(study: Study) -> pd.DataFrame:
    parts = {}
    for kind in ("nested", "precommitted"):
        values, actions = study.table(kind)
        columns = {"state": study.mdp.states}
        by_level = {y: pd.DataFrame(columns | {"value": values[y].array, "actions": actions[y].array}) for y in values}
        parts[kind] = _stacked("level", by_level)
    return _stacked("approach", parts)


def _transitions(study: Study) -> pd.DataFrame:
    nested = {tail: each.transitions.assign(next_level=tail) for tail, each in study.distortions.items()}
    return _stacked(
        "approach", {"nested": _stacked("level", nested), "precommitted": study.levels.distortion.transitions}
    )
