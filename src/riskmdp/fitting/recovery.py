"""What fitting a simulated cohort gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.fitting.catalogue import model_for, model_names
from riskmdp.fitting.comparison import compare
from riskmdp.fitting.fits import Fit, fit
from riskmdp.fitting.simulation import Cohort, simulate
from riskmdp.model.labels import listing
from riskmdp.policies.agent import generator

_OF_COHORTS = ("participants", "parameters", "trials", "steps", "random_starts")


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
    models = model_names(task) if models is None else models
    names = [models] if isinstance(models, str) else list(dict.fromkeys(models))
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
