"""Solve for many tails, trade the mean against CVaR, or sweep a constraint's limit."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options import constraints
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
    constraints.add_constraints(parser, deterministic=False)
    parser.add_argument("--limits", nargs="+", type=float, help="for the first constraint; default: its whole range")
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
            usual = _TAILS[:-1] if risk.lower().removeprefix("nested:") == "var" else _TAILS
            spelt += [f"{risk}:{tail}" for tail in tails or usual]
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

    mdp, subject_to = options.model(given), constraints.constraints(given).get("subject_to", ())
    if subject_to and (len(given.risk or []) > 1 or given.tails or given.weights):
        raise InputError(
            "With a constraint, the frontier sweeps its limit. Give one --risk, and no --tails or --weights."
        )
    objectives = options.objective((given.risk or ["mean"])[0], given.nested) if subject_to else _objectives(given)
    for path in filter(None, (given.plot, given.csv)):
        options.refuse_overwriting(path, given.model)
    found = rm.frontier(mdp, objectives, subject_to=subject_to, limits=given.limits, tolerance=given.tolerance)
    table = found.table.drop(columns="policy")
    table = table if subject_to else table.assign(objective=table.objective.map(repr))
    if given.csv:
        files.write_csv(table, given.csv)
    if given.plot:
        from riskmdp.plots import style

        style.save(found.plot().figure, given.plot)
    shown = table.drop(columns="tail", errors="ignore")
    lines = [*describe.model(mdp), "", *columns(list(shown), shown.itertuples(index=False))]
    return Report(lambda: {"points": records(table)}, lambda: lines)
