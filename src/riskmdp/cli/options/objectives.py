"""The options that give an objective."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

import riskmdp as rm
from riskmdp.errors import InputError

if TYPE_CHECKING:
    from riskmdp.measures.base import Measure
    from riskmdp.measures.nested import Objective


def add_objective(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("objective")
    group.add_argument("--risk", default="mean", help="mean (the default), or cvar:TAIL such as cvar:0.1")
    group.add_argument("--nested", action="store_true", help="apply the measure at every step")
    group.add_argument("--tolerance", type=float, help="the gap allowed between the bounds")


def typed_number(text: str, where: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} in {where} is not a number. Write it like 0.25.") from None


def measures() -> dict[str, type["Measure"]]:
    return {
        measure.__name__.lower(): measure for measure in (rm.Mean, rm.CVaR, rm.VaR, rm.EVaR, rm.Entropic, rm.MeanCVaR)
    }


def objective(text: str, nested: bool = False) -> "Objective":
    """From `[nested:]name[:parameter...]`."""
    from dataclasses import fields

    name, *given = (part.strip() for part in text.lower().split(":"))
    if name == "nested" and given:
        nested, (name, *given) = True, given
    spellings = {
        known: ":".join([known, *(field.name.upper() for field in fields(kind))]) for known, kind in measures().items()
    }
    if name not in spellings:
        raise InputError(f"Unknown objective {text!r}. Use one of {', '.join(spellings.values())}.")
    if len(given) != spellings[name].count(":"):
        raise InputError(f"Write the objective {text!r} as {spellings[name]}.")
    measure = measures()[name](*(typed_number(part, repr(text)) for part in given))
    return rm.Nested(measure) if nested else measure
