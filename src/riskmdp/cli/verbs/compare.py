"""Solve for several objectives, and measure every policy by each."""

from argparse import ArgumentParser, Namespace

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.output import Report, columns, records

_USUAL = ["mean", "cvar:0.1", "nested:cvar:0.1"]


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    group = parser.add_argument_group("objectives")
    group.add_argument("--risk", nargs="+", action="extend", help=f"as for solve; default: {' '.join(_USUAL)}")
    options.add_accuracy(group)


def run(given: Namespace) -> Report:
    names = list(dict.fromkeys(given.risk or _USUAL))
    objectives, mdp = [options.objective(name, given.nested) for name in names], options.model(given)
    table = rm.compare(mdp, objectives, tolerance=given.tolerance).set_axis(names, axis=1)
    table.insert(0, "best_for", names)

    def lines() -> list[str]:
        rows = table.astype(object).fillna("n/a").itertuples(index=False)
        caption = "What the best policy for each objective (a row) is guaranteed under each (a column):"
        return [*describe.model(mdp), "", caption, *columns(["best for", *names], rows)]

    return Report(lambda: {"objectives": names, "policies": records(table)}, lines)
