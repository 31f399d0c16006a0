"""Fits to people's choices, and the tests of those fits."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.model.labels import listing, spell
from riskmdp.plots import style

if TYPE_CHECKING:
    from riskmdp.fitting import Check, Comparison, Confusion, Fit, Recovery

_MOST_LABELS = 40
_MARKERS = "osD^vP"


def _words(name: str) -> str:
    return name.replace("_", " ")


def _plain(*labels: Any) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return " · ".join(map(spell, labels)).replace("$", r"\$")


def _parameter(fit: "Fit", name: str | None) -> str:
    fitted = fit.group["parameter"].unique().tolist()
    if not fitted or name not in (None, *fitted):
        raise InputError(f"The {fit.model} model's fitted parameters are [{listing(fitted)}]. Plot one of those.")
    return name or fitted[0]


def _legend(ax: Any) -> None:
    ax.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)


def _estimates(ax: Any, at: np.ndarray, table: pd.DataFrame, name: str) -> None:
    doubtful = np.zeros(len(table), bool)
    if f"{name}_low" in table:
        ax.vlines(at, table[f"{name}_low"], table[f"{name}_high"], color=style.SKY, linewidth=1, label="interval")
        doubtful = ~table["tail_identified"].to_numpy() if name == "tail" else doubtful
    for rows, face, label in ((~doubtful, style.BLUE, "estimate"), (doubtful, "white", "not identified")):
        if rows.any():
            ax.plot(at[rows], table[name][rows], "o", color=style.BLUE, markerfacecolor=face, markersize=4, label=label)
    if f"{name}_shrunk" in table:
        ax.plot(at, table[f"{name}_shrunk"], "x", color=style.VERMILION, markersize=4, label="shrunk")
    _legend(ax)


def estimates(fit: "Fit", parameter: str | None = None, ax: Any = None) -> Any:
    """Each participant's estimate and interval, in rising order. By default, those of the tail."""
    name, ax = _parameter(fit, parameter), style.axes(ax)
    table = fit.participants.dropna(subset=name)
    groups = list(table.groupby("condition", sort=False)) if "condition" in table else [("", table)]
    edges = np.cumsum([0, *(len(rows) + 2 for _, rows in groups)])
    at = np.concatenate([edge + np.arange(len(rows)) for edge, (_, rows) in zip(edges, groups, strict=False)])
    _estimates(ax, at, pd.concat([rows.sort_values(name) for _, rows in groups]), name)
    ax.set_xticks((edges[1:] + edges[:-1] - 3) / 2, [_plain(condition) for condition, _ in groups])
    ax.tick_params(axis="x", length=0)
    ax.set(xlabel="Participants, in order of estimate", ylabel=f"{_words(name).capitalize()} ({fit.model} model)")
    return ax


def recovery(recovered: "Recovery", parameter: str | None = None, ax: Any = None) -> Any:
    """Estimates against the truth. By default, those of the tail."""
    name, ax = _parameter(recovered.fit, parameter), style.axes(ax, (4.2, 4))
    table, summary = recovered.participants, recovered.table.set_index("parameter").loc[name]
    true = table[f"true_{name}"].to_numpy()
    ax.axline((true[0], true[0]), slope=1, color="grey", linewidth=1, linestyle="--")
    _estimates(ax, true, table, name)
    notes = {"r = {:.2f}": summary["correlation"], "coverage {:.0%}": summary.get("coverage", np.nan)}
    note = ", ".join(form.format(number) for form, number in notes.items() if np.isfinite(number))
    ax.set(xlabel=f"Simulated {_words(name)}" + (f" ({note})" if note else ""), ylabel=f"Recovered {_words(name)}")
    return ax


def confusion(confused: "Confusion", ax: Any = None) -> Any:
    """The share of each simulated model's participants that each model fits best."""
    table = confused.table
    ax = style.axes(ax, (2.2 + 0.55 * len(table), 1.8 + 0.55 * len(table)))
    ax.imshow(table, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(table.to_numpy()):
        ax.text(column, row, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
    ax.set_xticks(range(len(table)), table.columns, rotation=30, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(table)), table.index)
    ax.set(xlabel="Best-fitting model", ylabel="Simulated model")
    ax.spines[:].set_visible(False)
    return ax


def comparison(compared: "Comparison", ax: Any = None) -> Any:
    """How far each model's score is above each participant's best."""
    names, criterion = compared.group["model"].unique(), compared.criterion
    scores = compared.participants[[f"{criterion}_{name}" for name in names]].dropna().to_numpy()
    behind, ax = scores - scores.min(axis=1, keepdims=True), style.axes(ax, (5, 1.2 + 0.5 * len(names)))
    for row, own in enumerate(behind.T):
        ax.plot(own, row + np.linspace(-0.25, 0.25, len(own)), "o", color=style.BLUE, markersize=3, alpha=0.5)
        ax.vlines(np.median(own), row - 0.35, row + 0.35, color=style.VERMILION, label=None if row else "median")
    wins = np.bincount(scores.argmin(axis=1), minlength=len(names))
    ax.set_yticks(range(len(names)), [f"{_plain(name)}\nbest for {won}" for name, won in zip(names, wins, strict=True)])
    ax.set_xscale("symlog", linthresh=2, linscale=0.5)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel=f"{criterion.upper()} above the participant's best model", xlim=(-0.3, 2 * behind.max() + 1))
    ax.invert_yaxis()
    _legend(ax)
    return ax


def choice_check(checked: "Check", ax: Any = None) -> Any:
    """Observed shares of choices, and the bands that hold 95% of simulated studies. Shows the most visited states."""
    keys = list(checked.table.columns[: checked.table.columns.get_loc("action")])
    table = checked.table.assign(place=[_plain(*labels) for labels in checked.table[keys].to_numpy()])
    visits = table.groupby("place", sort=False)["trials"].first()
    places = visits.index[visits.rank(method="first", ascending=False) <= _MOST_LABELS]
    actions = list(table[table["place"].isin(places)].groupby("action", sort=False))
    ax, width = style.axes(ax, (max(5, 0.12 * len(places) * (len(actions) + 1)), 3.4)), 0.8 / len(actions)
    for i, (action, rows) in enumerate(actions):
        at, colour = places.get_indexer(rows["place"]) - 0.4 + width * (i + 0.5), style.PALETTE[i % len(style.PALETTE)]
        ax.bar(at, rows["high"] - rows["low"], min(0.9 * width, 0.4), rows["low"], color=colour, alpha=0.35)
        ax.plot(at, rows["observed"], _MARKERS[i % len(_MARKERS)], color=colour, markersize=4, label=_plain(action))
    labels = [place.replace(", ", ",\n") for place in places]
    crowded = len(labels) * max(len(line) for label in labels for line in label.split("\n")) > 50
    ax.set_xticks(range(len(places)), labels, **({"rotation": 60, "ha": "right"} if crowded else {}))
    ax.set(xlabel=" and ".join(keys).capitalize(), ylim=(-0.03, 1.03))
    ax.set_ylabel(f"Share of choices\n(bands: simulated, {checked.model})")
    _legend(ax)
    return ax


def separation(ranked: pd.DataFrame, ax: Any = None) -> Any:
    """The states that best tell two agents apart, from the table of `fitting.separation`."""
    table = ranked.head(15)
    ax, at = style.axes(ax, (5, 1.3 + 0.25 * len(table))), np.arange(len(table))
    ax.barh(at, table["episode_evidence"], 0.8, xerr=table["episode_error"], color=style.SKY, label="whole episode")
    ax.barh(at, table["choice_evidence"], 0.4, color=style.BLUE, label="first choice")
    ax.set_yticks(at, [_plain(*labels) for labels in table.filter(["condition", "state"]).to_numpy()])
    ax.set(xlabel="Expected log likelihood ratio", ylabel="Starting state")
    ax.invert_yaxis()
    _legend(ax)
    return ax
