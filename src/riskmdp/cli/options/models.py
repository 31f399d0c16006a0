"""The options that give a model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import riskmdp as rm
from riskmdp.cli.options.objectives import typed_number
from riskmdp.errors import InputError


def add_model(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("model", metavar="MODEL", help="a CSV or TSV file, or a built-in world: line, cliff, pit")
    group.add_argument("--discount", type=float, help="from 0 to 1; needed unless there is a horizon")
    group.add_argument("--horizon", type=int, help="the number of steps in an episode")
    group.add_argument(
        "--start", action="append", metavar="STATE[=P]", help="such as 5 or 3,0; repeat it for a random start"
    )
    group.add_argument(
        "--terminal", action="extend", nargs="+", metavar="STATE", help="states that end the episode on entry"
    )
    group.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="map a column, such as state=from"
    )


def model(options: Namespace, **fallback: Any) -> "rm.MDP":
    settings = {name: getattr(options, name) for name in ("discount", "horizon", "terminal")}
    settings |= {"start": _start(options.start or [])} | fallback
    if options.model in rm.worlds.BUILT_IN and not Path(options.model).is_file():
        return rm.worlds.BUILT_IN[options.model](**settings)
    if not Path(options.model).exists():
        raise InputError(
            f"There is no file {options.model!r}. Give a file, or a built-in world: {', '.join(rm.worlds.BUILT_IN)}."
        )
    for pair in options.column:
        if "=" not in pair:
            raise InputError(f"Write --column {pair!r} as OURS=YOURS, such as state=from.")
    return rm.read(options.model, columns=dict(pair.split("=", 1) for pair in options.column), **settings)


def _start(typed: list[str]) -> Any:
    if len(typed) < 2:
        return typed[0] if typed else None
    if not any("=" in text for text in typed):
        return dict.fromkeys(typed, 1 / len(set(typed)))
    pairs = [text.rpartition("=") for text in typed]
    if not all(state for state, _, _ in pairs):
        raise InputError("Give every --start a probability, as in --start A=0.25, or none for equal chances.")
    return {state: typed_number(chance, "--start") for state, _, chance in pairs}
