"""What caution costs."""

from typing import TYPE_CHECKING, Any

from riskmdp.plots import style

if TYPE_CHECKING:
    from riskmdp.planning.frontiers import Frontier


def frontier(found: "Frontier", ax: Any = None) -> Any:
    """Value and mean against the tail or, if the tails do not differ, mean against risk."""
    ax, table = style.axes(ax), found.table
    kind = table.objective.map(lambda objective: repr(objective).partition("(tail")[0].replace("(", " "))
    if table["tail"].notna().all() and not table["tail"].groupby(kind).apply(lambda t: t.duplicated().any()).any():
        for (name, points), colour in zip(table.groupby(kind), style.PALETTE * 2, strict=False):
            points = points.sort_values("tail")
            ax.plot(points["tail"], points["value"], "o-", markersize=3, color=colour, label=f"best {name}")
            ax.plot(points["tail"], points["mean"], "--", color=colour, label="its policy's mean")
        ax.set(xlabel="Tail", ylabel=found.total.capitalize())
        ax.legend(frameon=False, fontsize="small")
        return ax
    blends = (kind == "MeanCVaR").all() and table["tail"].nunique() == 1
    points = table.sort_values("mean")
    ax.plot(points["risk"], points["mean"], "o-" if blends else "o", markersize=4, color=style.BLUE)
    ends = points.iloc[[0, -1]] if blends or len(points) > 8 else points
    for point in ends.itertuples():
        label = f"weight {point.objective.weight:g}" if blends else repr(point.objective)
        right = point.risk > (points["risk"].min() + points["risk"].max()) / 2
        place = {"xytext": (-6 if right else 6, 4), "ha": "right" if right else "left", "textcoords": "offset points"}
        ax.annotate(label, (point.risk, point.mean), fontsize="small", **place)
    ax.margins(0.1)
    ax.set(
        xlabel=f"CVaR({table['tail'].iloc[0]:g})" if blends else "Value of its objective", ylabel=f"Mean {found.total}"
    )
    return ax
