"""The seven figures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riskmdp import plots
from riskmdp.measures.cvar import CVaR
from riskmdp.papers.peril.results import (
    BRANCHES,
    CHOICE,
    CHOICE_TAILS,
    CLIFF_TAILS,
    SPREAD,
    TREE_TAIL,
    Results,
    Study,
)
from riskmdp.planning.levels import distortion_weights
from riskmdp.plots import style

_KINDS = {"nested": "Nested (nCVaR)", "precommitted": "Precommitted (pCVaR)"}
_LINE_LIMIT = 12
_TRUTH = "What pCVaR claims, against the truth"


def _panels(size: tuple[float, float], mosaic: str, titles: list[str], **ratios: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(size, layout="constrained")
    axes = figure.subplot_mosaic(mosaic, **ratios)
    for letter, title in zip(sorted(axes), titles, strict=True):
        axes[letter].set_title(rf"$\bf{{{letter}}}$  {title}", loc="left", fontsize=10)
    return figure, [axes[letter] for letter in sorted(axes)]


def one_choice(results: Results) -> Figure:
    titles = [f"Tail {tail:g}" for tail in CHOICE_TAILS] + [f"Weights at tail {tail:g}" for tail in CHOICE_TAILS]
    figure, axes = _panels((9.5, 5.2), "abc;def", titles)
    for tail, above, below in zip(CHOICE_TAILS, axes[:3], axes[3:], strict=True):
        plots.distribution(CHOICE, tail, above).set(xlabel="Outcome", xticks=CHOICE.outcomes, ylim=(0, 0.4))
        above.legend(
            frameon=False, fontsize="small", loc="upper left" if tail == 1 else "upper right", handlelength=1.2
        )
        table = distortion_weights(CVaR(tail), CHOICE.outcomes, CHOICE.probabilities)
        style.axes(below).bar(table.outcome - 0.2, table.probability, 0.4, color=style.SKY, label="true")
        bars = below.bar(table.outcome + 0.2, table.distorted, 0.4, color=style.VERMILION, label="distorted")
        below.bar_label(
            bars, [f"\N{MULTIPLICATION SIGN}{weight:.2g}" for weight in table.weight], fontsize=7, padding=2
        )
        below.set(xlabel="Outcome", ylabel="Probability", xticks=CHOICE.outcomes, ylim=(0, 1.1))
        below.legend(frameon=False, fontsize="small")
    return figure


def _density(ax: Any, centre: tuple[float, float], name: str, parts: Any, cut: float, colour: str) -> None:
    """A small plot of a mixture of the branches, shaded up to `cut`."""
    returns = np.linspace(-3.4, 3.4, 600)
    height = sum(chance * np.exp(-(((returns - mean) / SPREAD) ** 2) / 2) for chance, mean in parts)
    inset = ax.inset_axes((centre[0] - 0.23, centre[1], 0.46, 0.27))
    inset.fill_between(returns, height, color="#e4e4e4", linewidth=0)
    inset.fill_between(returns, height, where=returns <= cut, color=colour, linewidth=0)
    inset.plot(returns, height, color="black", linewidth=0.6)
    inset.set(yticks=[], xticks=[-3, 0, 3], ylim=(0, 1.05))
    inset.tick_params(labelsize=7, length=2, pad=1)
    inset.spines[["left", "top", "right"]].set_visible(False)
    inset.text(0.5, -0.25, name, transform=inset.transAxes, ha="center", va="top", fontsize=8.5)


def two_stages(results: Results) -> Figure:
    from scipy.special import ndtri

    found, (bad, good) = results.tree, BRANCHES.values()
    figure, axes = _panels((10.5, 3.6), "abc", ["The tree", *reversed(_KINDS.values())])
    for ax, kind, colour in zip(axes, (None, "precommitted", "nested"), ("", style.BLUE, style.VERMILION), strict=True):
        ax.set(xlim=(0, 1), ylim=(0, 1))
        ax.set_axis_off()
        names, chances, cut = ["s", "b", "g"], [f"p = {bad[0]:g}", f"p = {good[0]:g}"], -np.inf
        if kind is not None:
            level, share = found.get(f"{kind} level at b", TREE_TAIL), found[f"{kind} share of returns"]
            cut, chances = (
                bad[1] + SPREAD * ndtri(min(level, 0.999)),
                [f"weight {found['weight of b']:.3g}", "weight 0"],
            )
            names[:2] = (
                f"s: {found[f'{kind} value']:.2f}, the mean of the worst {share:.0%}",
                f"b, at level {level:.2g}",
            )
        _density(ax, (0.5, 0.7), names[0].replace("-", "\N{MINUS SIGN}"), (bad, good), cut, colour or "none")
        for x, name, branch, chance in zip((0.25, 0.75), names[1:], (bad, good), chances, strict=True):
            _density(ax, (x, 0.12), name, [(1, branch[1])], cut if branch is bad else -np.inf, colour or "none")
            ax.annotate("", (x, 0.4), (0.5, 0.57), arrowprops={"arrowstyle": "-|>", "color": "#595959"})
            ax.text((x + 0.5) / 2 + (x - 0.5) / 5, 0.49, chance, ha="left" if x > 0.5 else "right", fontsize=8.5)
    return figure


def _distorted(study: Study, axes: list[Any]) -> None:
    for ax, kind in zip(axes, _KINDS, strict=True):
        distorted = study.distortions if kind == "nested" else study.levels.distortion
        plots.transitions(distorted, ax, limit=_LINE_LIMIT, colorbar=kind != "nested")


def evaluation(results: Results) -> Figure:
    titles = ["Returns of the uniform policy from the start", "Its expected values", *_KINDS.values()]
    figure, axes = _panels((11, 6.4), "ab;cd", titles, height_ratios=[1, 2.7])
    plots.distribution(results.uniform_returns, 0.3, axes[0]).legend(frameon=False, fontsize="small")
    plots.values(
        results.line.mdp, results.uniform.nested[1].values, "uniform", axes[1], limit=_LINE_LIMIT, colorbar=False
    )
    _distorted(results.uniform, axes[2:])
    return figure


def _starts(study: Study, ax: Any) -> None:
    starts, places = study.starts.iloc[1:], np.arange(len(study.starts) - 1)
    series = {
        "claimed": ("pCVaR claims", style.VERMILION, "^"),
        "optimum": ("true best CVaR", "black", "o"),
        "earned": ("pCVaR's policy earns", style.SKY, "s"),
    }
    for offset, (column, (label, colour, marker)) in zip((-0.16, 0, 0.16), series.items(), strict=True):
        style.axes(ax).plot(places + offset, starts[column], marker, color=colour, label=label, markersize=5)
    ax.set_xticks(places, [f"{level:g}" for level in starts.index])
    ax.set(xlabel="Risk level at the start", ylabel="CVaR of the return")
    ax.grid(axis="y", color="#e4e4e4")
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="upper left")


def line_policies(results: Results) -> Figure:
    titles = [f"{name}: {shown}" for shown in ("best actions", "distorted transitions") for name in _KINDS.values()]
    figure, axes = _panels((11, 10.6), "ab;cd;ee", [*titles, _TRUTH], height_ratios=[2.4, 2.4, 1])
    for ax, kind in zip(axes, _KINDS, strict=False):
        plots.values(results.line.mdp, *results.line.table(kind), ax, limit=_LINE_LIMIT, colorbar=kind != "nested")
    _distorted(results.line, axes[2:4])
    _starts(results.line, axes[4])
    return figure


def cliff_policies(results: Results) -> Figure:
    titles = [*_KINDS.values(), _TRUTH]
    figure, axes = _panels((10, 8), "a;b;c", titles, height_ratios=[1.35, 1.35, 1])
    for ax, kind in zip(axes, _KINDS, strict=False):
        values, actions = results.cliff.table(kind)
        plots.values(results.cliff.mdp, values[list(CLIFF_TAILS)], actions, ax, limit=3)
    _starts(results.cliff, axes[2])
    return figure


def nested_replay(results: Results) -> Figure:
    figure, axes = _panels((11, 3.6), "ab", ["The line", "The pit"], width_ratios=[1.14, 1])
    for ax, panel in zip(axes, ("6a", "6b"), strict=True):
        plots.replay(results.replays[panel], ax, limit=10, colorbar=ax is axes[-1])
    return figure


def precommitted_replay(results: Results) -> Figure:
    runs = results.replays["7"]
    figure, axes = _panels((13, 3.7), "abc", [f"Beginning at level {tail:g}" for tail in runs])
    for ax, run in zip(axes, runs.values(), strict=True):
        plots.replay(run, ax, limit=10, colorbar=ax is axes[-1])
    return figure


FIGURES = (one_choice, two_stages, evaluation, line_policies, cliff_policies, nested_replay, precommitted_replay)
