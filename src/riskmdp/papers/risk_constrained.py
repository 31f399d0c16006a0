"""The experiments of Ghosh & Moharrami on the 5 x 5 world, with their learner beside the default one."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.learning import Learning, PosteriorSampling, PrimalDual, learn
from riskmdp.measures.entropic import Entropic
from riskmdp.planning.constrained import AtLeast
from riskmdp.plots import style
from riskmdp.plots.learning import learning_curve, strict_sums
from riskmdp.runtime import files, jobs
from riskmdp.worlds.slides import slides

LIMITS, AVERSIONS = (2.2, 2.6, 2.9), (0.0001, 0.01, 1.0)
_LEARNERS = {"the paper's": PrimalDual, "default": PosteriorSampling}
_CURVES = {"reward": "value", "entropic-risk": "risk", "multiplier": "multiplier"}
_STRETCH = 100
Runs = Mapping[tuple[float, float], Mapping[str, Learning]]


def reproduce(folder: Path, episodes: int = 15_000, seeds: int = 2) -> list[Path]:
    """Write the figures and their numbers, and return the files."""
    runs = _runs(episodes, seeds)
    written = []
    for name, table in _tables(runs).items():
        files.write_csv(table, path := folder / f"{name}.csv")
        written.append(path)
    for name, figure in _figures(runs):
        style.save(figure, path := folder / f"{name}.png")
        written.append(path)
    return written


def _run(limit: float, aversion: float, learner: str, episodes: int, seeds: int) -> Learning:
    constraint = AtLeast(Entropic(aversion), limit, of="utility")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The limit is infeasible")  # the figures and tables say so
        chosen = _LEARNERS[learner]()
        return learn(slides(), subject_to=[constraint], episodes=episodes, seeds=seeds, learner=chosen, workers=1)


def _runs(episodes: int, seeds: int) -> Runs:
    cases = list(product(LIMITS, AVERSIONS, _LEARNERS))
    found = jobs.each(_run, [(*case, episodes, seeds) for case in cases], "Learning")
    runs: dict[tuple[float, float], dict[str, Learning]] = {}
    for run, (limit, aversion, learner) in zip(found, cases, strict=True):
        runs.setdefault((limit, aversion), {})[learner] = run
    return runs


def _tables(runs: Runs) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[pd.DataFrame]] = {"summary": [], "curves": [], "actions": []}
    for (limit, aversion), pair in runs.items():
        for learner, run in pair.items():
            case = {"limit": limit, "aversion": aversion, "learner": learner}
            for name, table in zip(parts, (_summary(run), _curves(run), run.actions), strict=True):
                parts[name].append(pd.DataFrame(case | dict(table.items())))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _summary(run: Learning) -> pd.DataFrame:
    late = {f"late_{name}": run.by_seed(name)[:, -1000:].mean() for name in ("value", "risk", "total_utility")}
    row = {"feasible": not run.infeasible, "optimum": run.optimum.value if run.optimum else np.nan, **late}
    return pd.DataFrame([row | {"last_multiplier": run.by_seed("multiplier")[:, -1].mean(), **run.summary["mean"]}])


def _curves(run: Learning) -> pd.DataFrame:
    """Means over the stretch of episodes that ends at each row's, and strict sums up to it."""
    ends = np.minimum(-(-run.episodes["episode"] // _STRETCH) * _STRETCH, run.task.episodes)
    table = run.episodes.groupby(ends)[list(_CURVES.values())].mean()
    return table.assign(
        **{name: run.running(name)["mean"] for name in ("strict_regret", "strict_violation")}
    ).reset_index()


def _figures(runs: Runs) -> Iterator[tuple[str, Any]]:
    for name, column in _CURVES.items():
        yield (
            name,
            _panels(runs, lambda pair, ax, column=column: learning_curve(pair, column, ax), name.replace("-", " ")),
        )
    yield "strict-sums", _panels(runs, strict_sums, "strict sum")
    yield "actions", _panels(runs, _action_shares, "the paper's learner: share of moves down")


def _panels(runs: Runs, draw: Any, label: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure((11, 8.5), layout="constrained")
    for ax, ((limit, aversion), pair) in zip(
        figure.subplots(len(LIMITS), len(AVERSIONS)).flat, runs.items(), strict=True
    ):
        draw(pair, ax)
        if legend := ax.get_legend():
            legend.remove()
        verdict = " (infeasible)" if pair["default"].infeasible else ""
        ax.set(title=f"B = {limit:g}, aversion {aversion:g}{verdict}", ylabel="")
    figure.supylabel(label)
    if (entries := figure.axes[0].get_legend_handles_labels())[0]:
        figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _action_shares(pair: Mapping[str, Learning], ax: Any) -> None:
    """Cells that few episodes reach are pale."""
    run = pair["the paper's"]
    visits = run.visits.sum(axis=0).reshape(5, 5, 2)
    total = visits.sum(axis=2)
    down = visits[:, :, run.task.actions.code("down")] / np.maximum(total, 1)
    ax.imshow(total / total.max(), cmap="Blues", vmin=0, vmax=1.6)
    for (row, column), share in np.ndenumerate(down[:-1, :-1]):
        ax.text(column, row, f"{share:.0%}" if total[row, column] else "", ha="center", va="center", fontsize=9)
    ax.set(xlabel="shade: how often the cell is reached")
