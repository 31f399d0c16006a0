"""Solve for many tails, or trade the mean against CVaR."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.output import Report, columns, records
from riskmdp.errors import InputError

_TAILS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0]


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    group = parser.add_argument_group("objectives")
    group.add_argument(
        "--risk",
        nargs="+",
        action="extend",
        help="cvar (the default), evar or var, to take at each of --tails; or whole objectives, as for solve",
    )
    group.add_argument("--tails", nargs="+", action="extend", metavar="TAIL", help="default: nine, from 0.01 to 1")
    group.add_argument("--weights", nargs="+", action="extend", metavar="WEIGHT", help="trade the mean against CVaR")
    options.add_accuracy(group)
    parser.add_argument("--plot", metavar="FILE", help="draw it, as PNG, PDF or SVG")
    parser.add_argument("--csv", metavar="FILE", help="write the table")


def _objectives(given: Namespace) -> list[Any]:
    tails, weights = (
        [part for text in typed or [] for part in text.split(",")] for typed in (given.tails, given.weights)
    )
    spelt = []
    for risk in given.risk or ["cvar"]:
        if risk.lower().removeprefix("nested:") in ("cvar", "evar", "var"):
            if weights and not tails:
                raise InputError("With --weights, give the tail: --risk cvar:0.1.")
            spelt += [
                f"{risk}:{tail}"
                for tail in tails or _TAILS[: -1 if risk.lower().endswith(":var") or risk.lower() == "var" else None]
            ]
        elif tails:
            raise InputError(f"--tails goes with --risk cvar, evar or var, not with {risk!r}.")
        else:
            spelt.append(risk)
    if weights:
        if not all(text.lower().startswith("cvar:") for text in spelt):
            raise InputError("--weights trades the mean against CVaR. Give it with --risk cvar:TAIL.")
        spelt = [f"mean{text}:{weight}" for text in spelt for weight in weights]
    return [options.objective(text, given.nested) for text in spelt]


def run(given: Namespace) -> Report:
    from riskmdp.runtime import files

    objectives, mdp = _objectives(given), options.model(given)
    for path in filter(None, (given.plot, given.csv)):
        options.refuse_overwriting(path, given.model)
    found = rm.frontier(mdp, objectives, tolerance=given.tolerance)
    table = found.table.drop(columns="policy").assign(objective=found.table.objective.map(repr))
    if given.csv:
        files.write_csv(table, given.csv)
    if given.plot:
        from riskmdp.plots import style

        style.save(found.plot().figure, given.plot)
    shown = table.drop(columns="tail")
    lines = [*describe.model(mdp), "", *columns(list(shown), shown.itertuples(index=False))]
    return Report(lambda: {"points": records(table)}, lambda: lines)
