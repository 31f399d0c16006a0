"""The options that give a model."""

import ast
import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli.options.objectives import typed_number
from riskmdp.errors import InputError


def add_model(parser: ArgumentParser, as_task: bool = False) -> None:
    group = parser.add_argument_group("model")
    kinds = (
        "a CSV, TSV, Excel, Parquet or .map file; a Gymnasium id such as Taxi-v4; or a built-in world: line, cliff, "
        "pit, navigation, slides"
    )
    if as_task:
        group.add_argument("--task", dest="model", metavar="TASK", required=True, help=f"{kinds}; or two-step")
    else:
        group.add_argument("model", metavar="MODEL", help=kinds)
    group.add_argument("--discount", type=float, help="from 0 to 1; needed unless there is a horizon")
    horizon = group.add_mutually_exclusive_group()
    horizon.add_argument("--horizon", type=int, help="the number of steps in an episode")
    horizon.add_argument("--no-horizon", action="store_true", help="ignore an environment's step limit")
    group.add_argument(
        "--start", action="append", metavar="STATE[=P]", help="such as 5 or 3,0; repeat it for a random start"
    )
    group.add_argument(
        "--terminal", action="extend", nargs="+", metavar="STATE", help="states that end the episode on entry"
    )
    group.add_argument(
        "--column", action="append", default=[], metavar="OURS=YOURS", help="map a column, such as state=from"
    )
    group.add_argument("--sheet", help="the sheet, if a workbook holds several models")
    group.add_argument(
        "--env", action="append", default=[], metavar="NAME=VALUE", help="an environment's option: is_slippery=false"
    )


def model(options: Namespace, **fallback: Any) -> "rm.MDP":
    given = {name: getattr(options, name) for name in ("discount", "horizon", "terminal")}
    given |= {"start": _start(options.start or [])} | fallback
    settings = {name: value for name, value in given.items() if value is not None}
    settings |= {"horizon": None} if options.no_horizon else {}
    name, is_file = options.model, os.path.isfile(os.path.expanduser(options.model))
    if (env := environment(options)) is not None:
        return rm.MDP.from_gymnasium(env, **settings)
    if not is_file and name in rm.worlds.BUILT_IN:
        return rm.worlds.BUILT_IN[name](**settings)
    if not os.path.exists(os.path.expanduser(name)):
        raise InputError(
            f"There is no file {name!r}. Give a file, a Gymnasium id such as FrozenLake-v1, or a built-in world: "
            f"{', '.join(rm.worlds.BUILT_IN)}."
        )
    return rm.read(name, columns=pairs(options.column, "--column", "state=from"), sheet=options.sheet, **settings)


def environment(options: Namespace) -> Any:
    """The Gymnasium environment that the model's name is the id of, or None if it is no id."""
    name = options.model
    if os.path.isfile(os.path.expanduser(name)) or not re.fullmatch(r".+-v\d+", name):
        if options.env:
            raise InputError(f"--env is for a Gymnasium id, such as FrozenLake-v1, and {name!r} is none. Leave it out.")
        return None
    from riskmdp.envs.reading import made

    return made(name, {key: _literal(text) for key, text in pairs(options.env, "--env", "is_slippery=false").items()})


def pairs(typed: list[str], option: str, example: str) -> dict[str, str]:
    for pair in typed:
        if "=" not in pair:
            raise InputError(f"Write {option} {pair!r} with an equals sign, as in {example}.")
    return dict(pair.split("=", 1) for pair in typed)


def _literal(text: str) -> Any:
    """A number, list, true, false or none if it reads as one, and otherwise the text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (SyntaxError, TypeError, ValueError):
        return text


def _start(typed: list[str]) -> Any:
    if len(typed) < 2:
        return typed[0] if typed else None
    if not any("=" in text for text in typed):
        return dict.fromkeys(typed, 1 / len(set(typed)))
    split = [text.rpartition("=") for text in typed]
    if not all(state for state, _, _ in split):
        raise InputError("Give every --start a probability, as in --start A=0.25, or none for equal chances.")
    return {state: typed_number(chance, "--start") for state, _, chance in split}


def refuse_overwriting(output: str, source: str) -> None:
    paths = [os.path.expanduser(path) for path in (output, source)]
    if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
        raise InputError(f"Writing {output} would destroy the file that is being read. Choose another name.")
