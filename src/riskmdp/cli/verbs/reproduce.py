"""Write a paper's figures, and the numbers behind them."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from riskmdp.cli.output import Report


def arguments(parser: ArgumentParser) -> None:
    papers = "peril (Gagne & Dayan) or risk-constrained (Ghosh & Moharrami)"
    parser.add_argument("paper", choices=["peril", "risk-constrained"], metavar="PAPER", help=papers)
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: figures/PAPER")


def run(given: Namespace) -> Report:
    folder = given.out or Path("figures") / given.paper
    paper = import_module(f"riskmdp.papers.{given.paper.replace('-', '_')}")
    folder.mkdir(parents=True, exist_ok=True)
    written = [str(path) for path in paper.reproduce(folder)]
    return Report(lambda: {"files": written}, lambda: written)
