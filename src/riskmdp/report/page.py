"""One HTML file that holds its data, its script and its charting library."""

import json
from collections.abc import Iterable
from html import escape
from importlib.resources import files as package_files
from itertools import islice
from os import PathLike
from string import Template

from riskmdp.errors import InputError, TooLarge, number
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.report.comparison import Comparison
from riskmdp.report.data import page_data
from riskmdp.runtime import extras, files

TAILS = (1, 0.75, 0.5, 0.3, 0.2, 0.1, 0.05)
_MOST_TAILS = 100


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
    falling = sorted(
        {1.0, *(number("Each tail", tail, 0, 1) for tail in islice(tails, 100 * _MOST_TAILS))}, reverse=True
    )
    if len(falling) > _MOST_TAILS:
        raise TooLarge(f"A report takes at most {_MOST_TAILS} tails. Give fewer.")
    with files.replacing(path) as draft:  # first, so that a bad path is refused before the work
        comparison = Comparison(checked_model(mdp), falling, tolerance)
        parts = {name: _asset(f"page.{name}") for name in ("css", "js")}
        # With no "<" in it, no label can close the script element that holds the data.
        data = json.dumps(page_data(comparison), allow_nan=False).replace("<", "\\u003c")
        page = Template(_asset("page.html")).substitute(parts, title=escape(title), data=data, plotly=get_plotlyjs())
        draft.write_text(page, "utf-8", errors="replace")
    return comparison


def _asset(name: str) -> str:
    return package_files(__package__).joinpath(name).read_text("utf-8")
