"""The options that give an objective."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

import riskmdp as rm
from riskmdp.errors import InputError

if TYPE_CHECKING:
    from riskmdp.measures.base import Measure
    from riskmdp.measures.nested import Objective


def add_objective(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("objective")
    group.add_argument(
        "--risk",
        default="mean",
        help="mean (the default), cvar:TAIL, var:TAIL, evar:TAIL, entropic:AVERSION or meancvar:TAIL:WEIGHT, "
        "such as cvar:0.1; or oce:FILE.py:FUNCTION, for a utility of your own",
    )
    add_accuracy(group)


def add_accuracy(group: Any) -> None:
    group.add_argument("--nested", action="store_true", help="apply the measure at every step")
    group.add_argument("--tolerance", type=float, help="the gap allowed between the bounds")


def typed_number(text: str, where: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} in {where} is not a number. Write it like 0.25.") from None


def measures() -> dict[str, type["Measure"]]:
    return {
        measure.__name__.lower(): measure
        for measure in (rm.Mean, rm.CVaR, rm.VaR, rm.EVaR, rm.Entropic, rm.MeanCVaR, rm.OCE)
    }


def objective(text: str, nested: bool = False) -> "Objective":
    """From `[nested:]name[:parameter...]`."""
    from dataclasses import fields

    name, *given = (part.strip() for part in text.split(":"))
    if name.lower() == "nested" and given:
        nested, (name, *given) = True, given
    name = name.lower().replace("-", "").replace("_", "")
    spellings = {
        known: ":".join([known, *(field.name.upper() for field in fields(kind))]) for known, kind in measures().items()
    } | {"oce": "oce:FILE.py:FUNCTION"}
    if name not in spellings:
        raise InputError(f"Unknown objective {text!r}. Use one of {', '.join(spellings.values())}.")
    if name == "meancvar" and len(given) == 1:
        given = given[0].split(",")
    if len(given) != spellings[name].count(":"):
        raise InputError(f"Write the objective {text!r} as {spellings[name]}.")
    parameters = [_utility(*given)] if name == "oce" else [typed_number(part, repr(text)) for part in given]
    measure = measures()[name](*parameters)
    return rm.Nested(measure) if nested else measure


def _utility(source: str, name: str) -> Any:
    """A function from the user's own Python file."""
    import runpy

    try:
        return runpy.run_path(source)[name]
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"Cannot take the function {name!r} from {source!r} ({error!r}). Write it like oce:mine.py:utility."
        ) from None
