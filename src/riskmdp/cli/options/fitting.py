"""The options of the verbs that fit choices."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import riskmdp as rm
from riskmdp.cli.options.models import add_model, model, pairs
from riskmdp.cli.options.objectives import typed_number
from riskmdp.errors import InputError


def add_fitting(parser: ArgumentParser) -> None:
    add_model(parser, as_task=True)
    add = parser.add_argument_group("fitting").add_argument
    models = "neutral, nested (the default), precommitted, fixed, anxious; for two-step, cvar (the default) or mean"
    add("--model", dest="models", action="append", metavar="NAME", help=f"{models}. Repeat it, or give all, to compare")
    add("--stickiness", action="store_true", help="fit a tendency to repeat the last action")
    add("--hold", action="append", default=[], metavar="NAME=VALUE", help="set a parameter, such as lapse=0")
    add("--bounds", action="append", default=[], metavar="NAME=LOW:HIGH", help="such as tail=0.1:1")
    add("--confidence", type=float, default=0.95, help="of the intervals; 0 for none; default: 0.95")
    add("--shrink", action="store_true", help="add estimates that are shrunk towards the group's")
    add("--starts", type=int, help="starting points of the search; default: 10 for two-step")
    add("--common", type=float, help="for two-step, the chance of the common transition; default: 0.7")
    add("--criterion", choices=("bic", "aic"), default="bic", help="for comparing models; default: bic")
    add("--workers", type=int, help="default: as many as help")
    add("--seed", type=int, default=0, help="for simulations; default: 0")
    add("--out", type=Path, metavar="FOLDER", help="write the tables here, as CSV")
    add("--plots", action="store_true", help="also draw the plots there")


def task_and_models(given: Namespace) -> tuple[Any, list[str]]:
    from riskmdp.fitting import catalogue

    if catalogue.is_two_step(given.model):
        task: Any = rm.fitting.TwoStep() if given.common is None else rm.fitting.TwoStep(given.common)
    elif given.common is not None:
        raise InputError("--common is for --task two-step. Leave it out.")
    else:
        task = model(given)
    names = [
        name.strip() for typed in given.models or [catalogue.model_for(task, None).name] for name in typed.split(",")
    ]
    return task, list(catalogue.model_names(task) if "all" in names else dict.fromkeys(names))


def spans(typed: list[str], option: str) -> dict[str, Any]:
    """NAME=VALUE as a number, and NAME=LOW:HIGH as a pair."""
    named = {
        name.replace("-", "_"): tuple(typed_number(end, option) for end in text.split(":"))
        for name, text in pairs(typed, option, "tail=0.1:1" if option != "--hold" else "lapse=0").items()
    }
    return {name: ends if len(ends) > 1 else ends[0] for name, ends in named.items()}


def settings(given: Namespace) -> dict[str, Any]:
    """Keywords for `fit`."""
    named = {"hold": spans(given.hold, "--hold"), "bounds": spans(given.bounds, "--bounds")}
    plain = {name: getattr(given, name) for name in ("stickiness", "shrink", "starts", "workers")}
    return named | plain | {"confidence": given.confidence or None}
