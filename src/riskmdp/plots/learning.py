"""How learners fare over the episodes."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from riskmdp.errors import InputError
from riskmdp.learning.results import Learning, band
from riskmdp.plots.style import PALETTE, axes

_POINTS = 150
Runs = Learning | Mapping[str, Learning]


def _named(runs: Runs) -> Mapping[str, Learning]:
    return {runs.learner: runs} if isinstance(runs, Learning) else runs


def _draw(ax: Any, episode: np.ndarray, by_seed: np.ndarray, colour: str, **line: Any) -> None:
    found = band(by_seed)
    ax.plot(episode, found["mean"], color=colour, linewidth=1.4, **line)
    # With few seeds the band is far wider than they are, and would hide everything else.
    low, high = (np.clip(found[end], by_seed.min(axis=0), by_seed.max(axis=0)) for end in ("low", "high"))
    ax.fill_between(episode, low, high, color=colour, alpha=0.2, linewidth=0)


def _legend(ax: Any) -> None:
    for text in ax.legend(frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)


def learning_curve(runs: Runs, column: str = "value", ax: Any = None) -> Any:
    """A column of the episodes, averaged over stretches of them, with its 95% band over seeds.

    `runs` is what `learn` gave, or `{name: that}`. The optimum or the limit is drawn as a dashed line.
    """
    ax, named = axes(ax), _named(runs)
    for (name, run), colour in zip(named.items(), cycle(PALETTE)):
        edges = np.unique(np.linspace(0, run.task.episodes, _POINTS + 1).astype(int))
        values = run.by_seed(column)
        sums, known = (
            np.add.reduceat(part, edges[:-1], 1, float) for part in (np.nan_to_num(values), values == values)
        )
        means = sums / np.where(known > 0, known, np.nan)
        _draw(ax, (edges[:-1] + edges[1:] + 1) / 2, means, colour, label=name)
    first = next(iter(named.values()))
    dashed = {"color": "0.25", "linestyle": "--", "linewidth": 0.9}
    if column == "value" and first.optimum is not None:
        ax.axhline(first.optimum.value, label="optimum", **dashed)
    if column == "risk" and first.task.constraints:
        ax.axhline(first.task.constraints[0].limit, label="limit", **dashed)
    ax.set_xlabel("episode")
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylabel(column.replace("_", " "), parse_math=False)
    _legend(ax)
    return ax


def strict_sums(runs: Runs, ax: Any = None) -> Any:
    """Strict regret (solid) and strict violation (dotted) up to each episode, on log-log axes, with 95% bands."""
    ax, named, least = axes(ax), _named(runs), np.inf
    for (name, run), colour in zip(named.items(), cycle(PALETTE)):
        if run.episodes["value"].isna().all():
            raise InputError("Regret and violation need a model. Give learn one, or plot 'total_reward'.")
        at = np.unique(np.geomspace(1, run.task.episodes, _POINTS).round().astype(int))
        for column, style in (("regret", "-"), ("violation", ":")):
            sums = run.by_seed(f"strict_{column}").cumsum(axis=1)[:, at - 1]
            if (shown := sums.mean(axis=0) > 0).any():
                _draw(ax, at[shown], sums[:, shown], colour, linestyle=style, label=f"{name}: {column}")
                least = min(least, max(sums.mean(axis=0)[shown][0], sums.max() / 1e4))
    ax.set(xlabel="episode", ylabel="strict sum")
    if least < np.inf:
        ax.set(xscale="log", yscale="log")
        ax.set_ylim(bottom=least / 2)
        _legend(ax)
    return ax
