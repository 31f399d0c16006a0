"""Simulated cohorts, and what fitting them gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count
from riskmdp.fitting.catalogue import is_two_step, model_for, model_names
from riskmdp.fitting.comparison import compare
from riskmdp.fitting.fits import Fit, fit
from riskmdp.fitting.models import Model, Session
from riskmdp.model.labels import listing
from riskmdp.policies.agent import generator
from riskmdp.runtime import memory, progress

_OF_COHORTS = ("participants", "parameters", "trials", "steps", "random_starts")


@dataclass(frozen=True, eq=False)
class Cohort:
    """The answer of `simulate`."""

    trials: pd.DataFrame
    """As `fit` takes them."""
    participants: pd.DataFrame
    """Each one's true parameters."""


@dataclass(frozen=True, eq=False)
class Recovery:
    """The answer of `recover`."""

    table: pd.DataFrame
    """A row per parameter: the correlation of estimates with the truth, their bias and error, and the intervals'
    coverage."""
    participants: pd.DataFrame
    """The fit's table, with the truth in `true_tail` and so on."""
    cohort: Cohort
    fit: Fit

    def plot(self, parameter: str | None = None, ax: Any = None) -> Any:
        """Estimates against the truth, by default for the tail. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.recovery(self, parameter, ax=ax)


@dataclass(frozen=True, eq=False)
class Confusion:
    """The answer of `confusion`."""

    table: pd.DataFrame
    """For each simulated model (row), the share of participants that each model (column) fits best."""

    @property
    def inversion(self) -> pd.DataFrame:
        """For each winning model (column), the share of its wins that came from each simulated model (row)."""
        return self.table / self.table.sum()

    def plot(self, ax: Any = None) -> Any:
        """The matrix, shaded. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.confusion(self, ax=ax)


def simulate(
    task: Any,
    model: str | None = None,
    *,
    participants: int = 30,
    parameters: Any = None,
    trials: int | None = None,
    steps: int | None = None,
    random_starts: bool = False,
    stickiness: bool = False,
    seed: Any = 0,
) -> Cohort:
    """A cohort of agents, and their trials.

    `parameters` gives any of the model's a number, or a `(low, high)` to draw from evenly; the rest are drawn from
    typical ranges. It may also be a DataFrame with a row per participant, such as a fit's. Each plays 500 `trials`
    of each task (200 of the two-step task). An episode lasts at most `steps`: by default the horizon, or 20. It
    begins at the task's start or, with `random_starts`, anywhere.
    """
    chosen, random = model_for(task, model, stickiness), generator(seed)
    if is_two_step(task) and (steps is not None or random_starts):
        raise InputError("The two-step task has no episodes to set. Leave out steps and random_starts.")
    session = Session(trials and count("trials", trials), steps and count("steps", steps), random_starts)
    if 0 in (trials, steps):
        raise InputError("trials and steps must be at least 1.")
    size = len(parameters) if isinstance(parameters, pd.DataFrame) else participants
    memory.require(200.0 * count("participants", size) * (trials or 500), "The cohort", "Simulate fewer trials.")
    truth, tables = _drawn(chosen, int(size), parameters, random), []
    for done, (_, own) in enumerate(truth.iterrows()):
        progress.report("Simulating", done / len(truth))
        tables.append(chosen.play(chosen.point(own), session, random))
    played = pd.concat(tables, keys=range(1, len(truth) + 1), names=["participant"]).reset_index("participant")
    truth.insert(0, "participant", range(1, len(truth) + 1))
    return Cohort(played.reset_index(drop=True), truth)


def _drawn(model: Model, size: int, given: Any, random: np.random.Generator) -> pd.DataFrame:
    table = given if isinstance(given, pd.DataFrame) else pd.DataFrame(index=range(size))
    spans, columns = {} if table is given else model.checked(given, "parameters"), {}
    for name in model.shown:
        parameter = model.space.parameters[model.space.names.index(name)]
        if name in table:
            columns[name] = table[name].to_numpy()
        elif (span := parameter.span(spans.get(name, parameter.typical), "parameters")) != (0, 0) or name in spans:
            columns[name] = random.uniform(*span, size)
    return pd.DataFrame(columns)


def _apart(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `simulate` and those of `fit`. What the fit holds is true of the cohort, unless it is given."""
    of_cohort = {name: settings[name] for name in (*_OF_COHORTS, "stickiness") if name in settings}
    if settings.get("hold") and not isinstance(settings.get("parameters"), pd.DataFrame):
        of_cohort["parameters"] = {**settings["hold"], **(settings.get("parameters") or {})}
    return of_cohort, {"by_condition": False} | {x: settings[x] for x in settings if x not in _OF_COHORTS}


def recover(task: Any, model: str | None = None, *, seed: Any = 0, **settings: Any) -> Recovery:
    """Simulate a cohort and fit it. Takes the keywords of `simulate` and of `fit`."""
    of_cohort, of_fit = _apart(settings)
    cohort = simulate(task, model, seed=seed, **of_cohort)
    fitted = fit(cohort.trials, task, model, **of_fit)
    both = fitted.participants.join(cohort.participants.set_index("participant").add_prefix("true_"), on="participant")
    done, rows = both[both["error"] == ""], []
    for name in fitted.group["parameter"].unique():
        true = done[f"true_{name}"]
        for estimate in done.filter([name, f"{name}_shrunk"]):
            miss, varies = done[estimate] - true, min(true.nunique(), done[estimate].nunique()) > 1
            row = {"parameter": estimate, "correlation": true.corr(done[estimate]) if varies else np.nan}
            row |= {"bias": miss.mean(), "rmse": (miss**2).mean() ** 0.5}
            if f"{estimate}_low" in done:
                row["coverage"] = true.between(done[f"{name}_low"], done[f"{name}_high"]).mean()
            rows.append(row)
    return Recovery(pd.DataFrame(rows), both, cohort, fitted)


def confusion(
    task: Any, models: Iterable[str] | None = None, *, criterion: str = "bic", seed: Any = 0, **settings: Any
) -> Confusion:
    """Simulate a cohort of each model, by default of all the task's, and see which model fits each participant best.

    Takes the keywords of `simulate` and of `fit`. A parameter that is named applies to the models that have it.
    """
    names = list(
        dict.fromkeys(model_names(task) if models is None else [models] if isinstance(models, str) else models)
    )
    if len(names) < 2:
        raise InputError(f"A confusion matrix needs two or more models, out of {listing(model_names(task))}.")
    own, random = settings_by_model(task, names, settings), generator(seed)
    cohorts = [simulate(task, name, seed=random, **_apart(own[name])[0]).trials for name in names]
    size = cohorts[0]["participant"].max()
    trials = pd.concat([each.assign(participant=each["participant"] + size * i) for i, each in enumerate(cohorts)])
    fits = [fit(trials, task, name, **_apart(own[name] | {"confidence": None, "shrink": False})[1]) for name in names]
    people = compare(fits, criterion).participants
    shares = pd.crosstab(np.array(names)[(people["participant"] - 1) // size], people["best"], normalize="index")
    return Confusion(
        shares.reindex(index=names, columns=names, fill_value=0.0).rename_axis(index="simulated", columns="best")
    )


def settings_by_model(task: Any, names: list[str], settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The same settings for each model, less any parameters that only the others have."""
    shown = {name: set(model_for(task, name).shown) for name in names}
    known = set().union(*shown.values())

    def own(given: Any, name: str) -> Any:
        return {x: given[x] for x in given if x not in known - shown[name]} if isinstance(given, dict) else given

    by_name = [role for role in ("parameters", "hold", "bounds") if role in settings]
    return {name: settings | {role: own(settings[role], name) for role in by_name} for name in names}
