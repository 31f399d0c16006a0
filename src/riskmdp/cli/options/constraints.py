"""The options that give constraints, and how a constrained answer is reported."""

import re
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import riskmdp as rm
from riskmdp.cli.options.objectives import measures, objective, typed_number
from riskmdp.cli.output import columns, facts, records
from riskmdp.errors import InputError

if TYPE_CHECKING:
    from riskmdp.planning.constrained import Constraint

_FORM = "[SIGNAL:]MEASURE=LIMIT"


def add_constraints(parser: ArgumentParser, deterministic: bool = True) -> None:
    group = parser.add_argument_group("constraints (any number; without SIGNAL, on the reward or cost)")
    for option, meaning in (
        ("--at-least", "a floor, for a signal whose low tail is bad: utility:entropic:1=2.2"),
        ("--at-most", "a ceiling, for a signal whose high tail is bad: damage:cvar:0.1=3"),
    ):
        # One list keeps the order in which they were typed.
        tagged = {"type": lambda text, option=option: (option, text), "dest": "constraints", "default": []}
        group.add_argument(option, action="append", metavar=_FORM, help=meaning, **tagged)  # type: ignore[arg-type]
    if deterministic:
        group.add_argument("--deterministic", action="store_true", help="flip no coins, and say what that gives up")


def constraints(given: Namespace) -> dict[str, Any]:
    """Keywords for `solve`."""
    keywords: dict[str, Any] = {"subject_to": [constraint(*typed) for typed in given.constraints]}
    return keywords | ({"deterministic": True} if getattr(given, "deterministic", False) else {})


def constraint(option: str, text: str) -> "Constraint":
    measured, equals, limit = text.rpartition("=")
    if not equals or measured.endswith(("<", ">")):
        raise InputError(f"Write {option} {text!r} as {_FORM}, such as cvar:0.1=2 or utility:mean=2.2.")
    parts = measured.split(":")
    known = [position for position, part in enumerate(parts) if re.sub(r"[\s_-]", "", part.lower()) in measures()]
    # A signal may share a measure's name, as in mean:cvar:0.1.
    name = known[0] + (known[:2] == [0, 1]) if known else 0
    kind = rm.AtLeast if option == "--at-least" else rm.AtMost
    measure: Any = objective(":".join(parts[name:]))
    return kind(measure, typed_number(limit, repr(text)), of=":".join(parts[:name]).strip() or None)


def lines(result: Any) -> list[str]:
    if not hasattr(result, "constraints"):
        return []
    given_up = facts(given_up=f"{result.given_up:.4g}, for being deterministic") if result.given_up else []
    rows = zip(map(repr, result.constraints), result.levels, result.shadow_prices, strict=True)
    return [*given_up, "", *columns(["Constraint", "Level reached", "Shadow price"], rows)]


def data(result: Any) -> dict[str, Any]:
    return {"constraints": records(result.table), "given_up": result.given_up} if hasattr(result, "constraints") else {}
