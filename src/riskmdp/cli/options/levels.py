"""The options of the verbs that work over risk levels."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from riskmdp.cli.options.objectives import typed_number


def add_levels(parser: ArgumentParser) -> None:
    parser.add_argument("--levels", nargs="+", metavar="LEVEL", help="from 0 to 1; default: 0 0.05 0.1 0.3 0.6 1")


def levels(given: Namespace) -> list[float] | None:
    return given.levels and [typed_number(part, "--levels") for part in ",".join(given.levels).split(",") if part]


def add_plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a grid world into a .png, .pdf or .svg file")


def save_plot(given: Namespace, draw: Callable[[], Any]) -> None:
    if given.plot is not None:
        from riskmdp.plots import style

        style.save(draw().figure, given.plot, cropped=True)
