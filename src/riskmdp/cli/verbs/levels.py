"""Gagne & Dayan's CVaR by risk level, beside what its policy earns and the true optimum."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options.objectives import typed_number
from riskmdp.cli.output import Report, columns, records
from riskmdp.errors import InputError

_MOST_STATES = 30


def add_levels(parser: ArgumentParser) -> None:
    parser.add_argument("--levels", nargs="+", metavar="LEVEL", help="from 0 to 1; default: 0 0.05 0.1 0.3 0.6 1")


def levels(given: Namespace) -> list[float] | None:
    return given.levels and [typed_number(part, "--levels") for part in ",".join(given.levels).split(",") if part]


def add_plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a grid world into a .png, .pdf or .svg file")


def save_plot(given: Namespace, draw: Callable[[], Any]) -> None:
    from riskmdp.runtime import files

    if given.plot is None:
        return
    if given.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"Cannot draw into {given.plot}. End its name with .png, .pdf or .svg.")
    figure = draw().figure
    with files.replacing(given.plot) as draft:
        figure.savefig(draft, dpi=200, bbox_inches="tight")


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add_levels(parser)
    parser.add_argument("--policy", help="evaluate this in place of the best: a file, 'uniform', or nested:cvar:0.1")
    parser.add_argument("--tolerance", type=float, help="the gap allowed in what is earned and in the optimum")
    add_plot(parser)


def run(given: Namespace) -> Report:
    from riskmdp.model.labels import spell
    from riskmdp.planning.levels.given import PAPER_LEVELS

    mdp = options.model(given)
    policy = given.policy and options.policy(given, mdp)
    found = rm.risk_levels(mdp, levels(given) or PAPER_LEVELS, policy)
    save_plot(given, lambda: rm.plots.values(mdp, found.values, policy or found.actions))
    start, values = found.compare(tolerance=given.tolerance).reset_index(), found.values

    def data() -> dict[str, Any]:
        states = zip(mdp.states, records(values), strict=True)
        return {"start": records(start), "values": [{"state": s, "values": list(row.values())} for s, row in states]}

    def lines() -> list[str]:
        rows = [(spell(state), *row) for state, *row in values.head(_MOST_STATES).itertuples()]
        more = len(values) - len(rows)
        return [
            *describe.model(mdp),
            "",
            f"CVaR of the {mdp.total} from the start: what the recursion claims, what its policy earns, and the best:",
            *columns(list(start), start.itertuples(index=False)),
            "",
            "Claimed values by state and level:",
            *columns(["state", *(f"{level:g}" for level in values)], rows),
            *[f"... and {more:,} more states; --json gives them all."] * (more > 0),
        ]

    return Report(data, lines)
