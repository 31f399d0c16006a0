"""The options that verbs share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import riskmdp as rm
from riskmdp.errors import InputError

if TYPE_CHECKING:
    from riskmdp.measures.base import Measure
    from riskmdp.measures.nested import Objective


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


def add_objective(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("objective")
    group.add_argument("--risk", default="mean", help="mean (the default), or cvar:TAIL such as cvar:0.1")
    group.add_argument("--nested", action="store_true", help="apply the measure at every step")
    group.add_argument("--tolerance", type=float, help="the gap allowed between the bounds")


def add_policy(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        help="a file with the columns state and action, and perhaps probability and step; 'uniform'; or the best "
        "policy for an objective, such as cvar:0.1 or nested:cvar:0.1. The default is the best for --risk.",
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
    return {state: _number(chance, "--start") for state, _, chance in pairs}


def _number(text: str, where: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} in {where} is not a number. Write it like 0.25.") from None


def _measures() -> dict[str, type["Measure"]]:
    return {measure.__name__.lower(): measure for measure in (rm.Mean, rm.CVaR)}


def objective(text: str, nested: bool = False) -> "Objective":
    """From `[nested:]name[:parameter...]`."""
    from dataclasses import fields

    name, *given = (part.strip() for part in text.lower().split(":"))
    if name == "nested" and given:
        nested, (name, *given) = True, given
    spellings = {
        known: ":".join([known, *(field.name.upper() for field in fields(kind))]) for known, kind in _measures().items()
    }
    if name not in spellings:
        raise InputError(f"Unknown objective {text!r}. Use one of {', '.join(spellings.values())}.")
    if len(given) != spellings[name].count(":"):
        raise InputError(f"Write the objective {text!r} as {spellings[name]}.")
    measure = _measures()[name](*(_number(part, repr(text)) for part in given))
    return rm.Nested(measure) if nested else measure


def policy(options: Namespace, mdp: "rm.MDP") -> Any:
    text = options.policy
    if text is None:
        return rm.solve(mdp, objective(options.risk, options.nested), tolerance=options.tolerance).policy
    if text == "uniform":
        return text
    if not Path(text).exists() and text.lower().partition(":")[0] in ("nested", *_measures()):
        return rm.solve(mdp, objective(text)).policy
    from riskmdp.io.rules import read_rules

    return read_rules(text)
