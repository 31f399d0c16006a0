"""Fit simulated participants, to see what a task can measure."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

import riskmdp as rm
from riskmdp.cli.options import fitting
from riskmdp.cli.output import Report, facts


def arguments(parser: ArgumentParser) -> None:
    fitting.add_fitting(parser)
    add = parser.add_argument_group("simulated cohort").add_argument
    add("--participants", type=int, default=30, help="for each model; default: 30")
    add("--trials", type=int, help="for each participant; default: 500, or 200 for two-step")
    add("--steps", type=int, help="the longest episode; default: the horizon, or 20")
    add("--random-starts", action="store_true", help="begin each episode anywhere")
    add("--parameter", action="append", default=[], metavar="NAME=LOW[:HIGH]", help="true values, such as tail=0.1:1")


def run(given: Namespace) -> Report:
    from riskmdp.fitting.recovery import settings_by_model

    task, names = fitting.task_and_models(given)
    cohort = {name: getattr(given, name) for name in ("participants", "trials", "steps", "random_starts", "seed")}
    settings = fitting.settings(given) | cohort | {"parameters": fitting.spans(given.parameter, "--parameter")}
    own = settings_by_model(task, names, settings)
    fitting.check_folder(
        given, ["recovery", "recovered", "confusion", *(f"simulated_{x}" for x in names)], [given.model]
    )
    recoveries = {name: rm.fitting.recover(task, name, **own[name]) for name in names}
    tables = {
        "recovery": fitting.stacked({name: each.table for name, each in recoveries.items()}),
        "recovered": fitting.stacked({name: each.participants for name, each in recoveries.items()}),
    }
    plots: dict[str, Any] = {
        f"recovery_{name}_{parameter}": partial(each.plot, parameter)
        for name, each in recoveries.items()
        for parameter in each.fit.group["parameter"]
    }
    lines = facts(simulated=f"{given.participants:,} participants a model, seed {given.seed}")
    lines += fitting.shown("Recovery", tables["recovery"])
    if len(names) > 1:
        confused = rm.fitting.confusion(task, names, criterion=given.criterion, **settings)
        tables["confusion"], plots["confusion"] = confused.table.reset_index(), confused.plot
        lines += fitting.shown(f"Share that each model fits best, by {given.criterion.upper()}", tables["confusion"])
    simulated = {f"simulated_{name}": each.cohort.trials for name, each in recoveries.items()}
    lines += fitting.write(given, tables | simulated, plots)
    return Report(lambda: fitting.data(tables), lambda: lines)
