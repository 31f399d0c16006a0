"""Fit risk attitudes to each participant's choices."""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import tables
from riskmdp.cli.options import fitting
from riskmdp.cli.options.models import pairs
from riskmdp.cli.output import Report, facts
from riskmdp.errors import InputError

# A study's folder often has a participants.csv of its own.
_PREFIX = "fit_"
_TABLES = ["participants", "group", "comparison", "comparison_by_participant", "regressors", "check"]


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("trials").add_argument
    add("trials", metavar="TRIALS", help="a CSV, TSV, Excel or Parquet file with a row per trial")
    add("--trial-column", action="append", default=[], metavar="OURS=YOURS", help="such as participant=id")
    add("--trial-sheet", metavar="SHEET", help="the sheet, if a workbook holds several tables")
    add("--missed", action="append", metavar="CODE", help="marks a missed response, as an empty cell and NA do")
    add("--pool-conditions", action="store_true", help="fit each participant's conditions together")
    fitting.add_fitting(parser)


def run(given: Namespace) -> Report:
    from riskmdp.fitting.recovery import settings_by_model

    task, names = fitting.task_and_models(given)
    reading = {
        "columns": pairs(given.trial_column, "--trial-column", "participant=id"),
        "sheet": given.trial_sheet,
        "missed": given.missed,
        "by_condition": not given.pool_conditions,
    }
    settings = settings_by_model(task, names, fitting.settings(given) | reading)
    tables.check_folder(given, [_PREFIX + name for name in _TABLES], [given.trials, given.model])
    with warnings.catch_warnings(action="ignore", category=rm.fitting.FitWarning):
        fits = {name: rm.fit(given.trials, task, name, **settings[name]) for name in names}
    people = tables.stacked({name: each.participants for name, each in fits.items()})
    if (people["error"] != "").all():
        raise InputError(f"Every fit failed. {people['error'][0]}")
    results = {"participants": people, "group": tables.stacked({name: each.group for name, each in fits.items()})}
    plots: dict[str, Any] = {f"estimates_{name}": each.plot for name, each in fits.items() if len(each.group)}
    if len(fits) > 1:
        compared = rm.fitting.compare(fits, given.criterion)
        results |= {"comparison": compared.group, "comparison_by_participant": compared.participants}
        plots["comparison"] = compared.plot
    by_trial = {}
    if given.out is not None:
        checks = {name: each.check(seed=given.seed) for name, each in fits.items()}
        by_trial["regressors"] = tables.stacked({name: each.trials for name, each in fits.items()})
        by_trial["check"] = tables.stacked({name: each.table for name, each in checks.items()})
        plots |= {f"check_{name}": each.plot for name, each in checks.items()}
    written = tables.write(given, {_PREFIX + name: table for name, table in (results | by_trial).items()}, plots)
    return Report(lambda: tables.data(results), lambda: [*_lines(results, fits[names[0]].participants), *written])


def _lines(results: dict[str, Any], first: Any) -> list[str]:
    people = results["participants"]
    lines = facts(
        people=f"{first['participant'].nunique():,}",
        choices=f"{first['choices'].sum():,}, and {first['missed'].sum():,} missed trials skipped",
    )
    if "comparison" in results:
        lines += tables.shown("Models, best first", results["comparison"])
    else:
        estimates = [name for name in first if name in {*results["group"]["parameter"], "tail_low", "tail_high"}]
        lines += tables.shown("Participants", first.filter(["participant", "condition", *estimates, "bic"]))
    lines += tables.shown("Estimates", results["group"])
    notes = []
    for name, own in people.groupby("model", sort=False):
        done = own[own["error"] == ""]
        for column, flag, says in (
            ("tail_identified", False, "is not identified"),
            ("tail_at_bound", True, "is on a bound"),
        ):
            if column in done and (flagged := (done[column] == flag).sum()):
                notes.append(f"{name}: the tail {says} in {flagged:,} of {len(done):,} fits.")
        notes += [
            f"{name}: the fit of participant {row.participant} failed. {row.error}"
            for row in own.itertuples()
            if row.error
        ]
    return [*lines, "", *notes] if notes else lines
