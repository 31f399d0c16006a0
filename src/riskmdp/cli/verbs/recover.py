"""Fit simulated participants, to see what a task can measure."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

import riskmdp as rm
from riskmdp.cli import tables
from riskmdp.cli.options import fitting
from riskmdp.cli.output import Report, facts
from riskmdp.model.wording import counted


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
    tables.check_folder(
        given, ["recovery", "recovered", "confusion", *(f"simulated_{x}" for x in names)], [given.model]
    )
    recoveries = {name: rm.fitting.recover(task, name, **own[name]) for name in names}
    results = {
        "recovery": tables.stacked({name: each.table for name, each in recoveries.items()}),
        "recovered": tables.stacked({name: each.participants for name, each in recoveries.items()}),
    }
    plots: dict[str, Any] = {
        f"recovery_{name}_{parameter}": partial(each.plot, parameter)
        for name, each in recoveries.items()
        for parameter in each.fit.group["parameter"]
    }
    lines = facts(simulated=f"{counted(given.participants, 'participant')} a model, seed {given.seed}")
    lines += tables.shown("Recovery", results["recovery"])
    if len(names) > 1:
        confused = rm.fitting.confusion(task, names, criterion=given.criterion, **settings)
        results["confusion"], plots["confusion"] = confused.table.reset_index(), confused.plot
        lines += tables.shown(f"Share that each model fits best, by {given.criterion.upper()}", results["confusion"])
    simulated = {f"simulated_{name}": each.cohort.trials for name, each in recoveries.items()}
    lines += tables.write(given, results | simulated, plots)
    return Report(lambda: tables.data(results), lambda: lines)
