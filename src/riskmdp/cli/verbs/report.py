"""Write a page, for any browser, that shows what caution buys."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from riskmdp.cli import options
from riskmdp.cli.options.models import refuse_overwriting
from riskmdp.cli.options.objectives import typed_number
from riskmdp.cli.output import Report, columns


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--out", default="report.html", metavar="FILE", help="default: report.html")
    parser.add_argument("--tails", nargs="+", metavar="TAIL", help="the slider's stops; default: seven, from 1 to 0.05")
    parser.add_argument("--title", help="default: from the model's name")
    parser.add_argument("--tolerance", type=float, help="the gap allowed between each pair of bounds")


def run(given: Namespace) -> Report:
    from riskmdp.report import page

    refuse_overwriting(given.out, given.model)
    tails = [typed_number(text, "--tails") for text in given.tails] if given.tails else page.TAILS
    title = given.title or f"What caution buys: {Path(given.model).name}"
    mdp = options.model(given)
    compared = page.write(mdp, given.out, tails=tails, title=title, tolerance=given.tolerance)
    rows = [
        {"tail": tail, "cvar": best.cvar[tail], "mean": best.cvar[1], "cvar_if_neutral": compared.neutral.cvar[tail]}
        for tail, best in zip(compared.tails, compared.whole, strict=True)
    ]
    table = columns(["tail", "best CVaR", "its mean", "CVaR of the best on average"], [[*r.values()] for r in rows])
    return Report(
        lambda: {"file": given.out, "tails": rows, "notes": compared.notes},
        lambda: [*table, *compared.notes, "", f"Wrote {given.out}. Open it in a browser."],
    )
