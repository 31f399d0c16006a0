"""What a constraint costs, as its limit moves."""

from typing import TYPE_CHECKING, Any

from riskmdp.plots import style

if TYPE_CHECKING:
    from riskmdp.planning.constrained import LimitFrontier


def limits(frontier: "LimitFrontier", ax: Any = None) -> Any:
    """The optimum at each limit, between its bounds. Limits that cannot be met are crossed on the axis."""
    ax = style.axes(ax)
    table = frontier.table.sort_values("limit")
    met, missed = table[table.feasible], table[~table.feasible]
    ax.fill_between(met.limit, met.low, met.high, color=style.SKY, linewidth=0)
    ax.plot(met.limit, met.value, "o-", color=style.BLUE, markersize=4)
    if len(missed):
        marks = {"color": style.VERMILION, "clip_on": False, "transform": ax.get_xaxis_transform()}
        ax.plot(missed.limit, [0] * len(missed), "x", label="cannot be met", **marks)
        ax.legend(frameon=False, fontsize="small")
    side = "Floor" if frontier.constraint.sign > 0 else "Ceiling"
    ax.set_xlabel(f"{side} on {frontier.level_name}", parse_math=False)
    ax.set_ylabel(frontier.value_name, parse_math=False)
    return ax
