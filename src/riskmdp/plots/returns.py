"""Distributions of returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.plots import style

if TYPE_CHECKING:
    from riskmdp.planning.results import Distribution

_BINS = 40


def distribution(returns: "Distribution", tail: float | None = None, ax: Any = None) -> Any:
    """A histogram, or a bar per outcome if they are few. The worst share `tail` is shaded and its CVaR marked."""
    ax = style.axes(ax)
    outcomes, chances, sign = returns.outcomes, returns.probabilities, -1 if returns.in_costs else 1
    in_tail = np.zeros(len(outcomes))
    low, high = returns.quantile([0.0005, 0.9995])
    if tail is not None:
        value, weights = CVaR(tail).apply(sign * outcomes, chances)
        in_tail, low, high = weights * tail, min(low, sign * value), max(high, sign * value)
        ax.axvline(
            sign * value, color="black", linestyle="--", linewidth=1, label=f"CVaR({tail:g}) = {sign * value:.3g}"
        )
    step = (high - low) / _BINS or 1.0
    if len(outcomes) <= _BINS / 2:
        at, heights = outcomes, [in_tail, chances - in_tail]
        width = 0.8 * np.clip(np.diff(outcomes).min(initial=np.inf), step / 2, 6 * step)
    else:
        at, width = low + step * np.arange(_BINS + 1), step
        bins = np.clip(np.round((outcomes - low) / step), 0, _BINS).astype(int)
        heights = [np.bincount(bins, part, len(at)) for part in (in_tail, chances - in_tail)]
    ax.bar(at, heights[0], width, color=style.VERMILION, label=f"worst {100 * tail:g}%" if tail else None)
    ax.bar(at, heights[1], width, bottom=heights[0], color=style.SKY)
    ax.set(xlabel="Total cost" if returns.in_costs else "Return", ylabel="Probability")
    ax.set_xlim(low - max(width, step), high + max(width, step))
    ax.set_ylim(0, 1.05 * (heights[0] + heights[1]).max())
    if tail is not None:
        ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax
