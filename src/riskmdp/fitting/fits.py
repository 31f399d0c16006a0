"""Fitting a model to each participant of a study."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count, number
from riskmdp.fitting import checks, estimates, search, shrinkage
from riskmdp.fitting.catalogue import model_for
from riskmdp.fitting.estimates import Estimate
from riskmdp.fitting.models import Model, Subject
from riskmdp.fitting.records import Records
from riskmdp.fitting.search import Prior
from riskmdp.model.labels import listing
from riskmdp.model.wording import counted
from riskmdp.runtime import jobs

_MOST_STARTS = 10_000


class FitWarning(UserWarning):
    """Some participants could not be fitted. Their rows say why."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The answer of `fit`."""

    participants: pd.DataFrame
    """A row per participant (and condition): estimates, intervals, log likelihood, AIC, BIC and flags."""
    group: pd.DataFrame
    """A row per parameter (and condition) that sums up the estimates."""
    _model: Model
    _table: pd.DataFrame
    _fitted: list[tuple[Subject, np.ndarray]]

    @property
    def model(self) -> str:
        return self._model.name

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The table of trials, with the model's probabilities and hidden quantities; NaN for a missed response.

        These come from the shrunk estimates, if there are any.
        """
        added: dict[str, np.ndarray] = {}
        for subject, point in self._fitted:
            for name, column in self._model.explain(subject.data, point).items():
                if name not in added:
                    added[name] = np.full(len(self._table), np.nan)
                added[name][subject.positions] = column
        return self._table.assign(**{f"{x}_fitted" if x in self._table else x: added[x] for x in added})

    def check(self, simulations: int = 100, seed: Any = 0) -> checks.Check:
        """Observed choices beside those of the fitted agents, in sessions like the participants' own."""
        return checks.check(self._model, self._fitted, simulations, seed)

    def plot(self, parameter: str | None = None, ax: Any = None) -> Any:
        """Each participant's estimate and interval, by default of the tail. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.estimates(self, parameter, ax=ax)

    def __repr__(self) -> str:
        table = self.participants
        failed = f", {failures:,} failed" if (failures := (table["error"] != "").sum()) else ""
        return f"Fit({self.model!r}, {counted(len(table), 'fit')}{failed}, mean BIC {table['bic'].mean():.6g})"


def fit(
    trials: Any,
    task: Any,
    model: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    missed: Any = None,
    sheet: str | None = None,
    by_condition: bool = True,
    stickiness: bool = False,
    hold: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    confidence: float | None = 0.95,
    shrink: bool = False,
    starts: int | None = None,
    workers: int | None = None,
) -> Fit:
    """Each participant's maximum-likelihood parameters, with profile-likelihood intervals.

    - `trials`: a DataFrame or a file (and its `sheet`), with a row per trial. `columns` maps our names to its own,
      and `missed` gives any codes for a missed response besides an empty cell and NA.
    - `task`: an MDP, `{condition: MDP}`, or "two-step". Conditions are fitted apart unless `by_condition` is False.
    - `model`: for an MDP, "neutral", "nested" (the default), "precommitted", "fixed" or "anxious", each with optional
      `stickiness`; for the two-step task, "cvar" (the default) or "mean".
    - `hold` sets parameters, and `bounds` moves the range searched.
    - `confidence`: that of the intervals, or None to do without.
    - `shrink`: add estimates that are shrunk towards the group's.
    - `starts`: how many points the smooth parameters are climbed from; ten in the two-step task.
    - `workers`: by default joblib's setting, or else as many threads as help. The result does not depend on it.
    """
    chosen = model_for(task, model, stickiness, bounds, hold)
    if confidence is not None:
        number("confidence", confidence, 0.5, 0.9999, "Write 95% as 0.95.")
    elif shrink:
        raise InputError("Shrinkage weighs each participant by their intervals, so give a confidence.")
    if starts is not None:
        starts = int(number("starts", count("starts", starts), 1, _MOST_STARTS))
    records = Records(trials, chosen.layout, columns, missed, sheet, by_condition)
    study = _Study(chosen, chosen.subjects(records), chosen.starts(starts), workers)
    if shrink:
        shrinkage.check_size(min(sum(study.subjects[i].choices > 0 for i in own) for own in study.groups.values()))
    chosen.prepare(chosen.space.natural(search.grid(chosen.space, search.along_tail(chosen.space), 1)))

    found = study.estimated(f"Fitting {chosen.name}", confidence, {})
    rows = (estimates.row(chosen, *pair, confidence is not None) for pair in zip(study.subjects, found, strict=True))
    table = pd.DataFrame(rows)
    group = study.summary(table)
    if shrink:
        found = study.shrunk(found, table, group)
    _warn_of_failures(table)
    fitted = [(subject, each.point) for subject, each in zip(study.subjects, found, strict=True) if not each.error]
    return Fit(table, group, chosen, records.table, fitted)


class _Study:
    """The subjects, grouped by condition."""

    def __init__(self, model: Model, subjects: list[Subject], starts: np.ndarray, workers: int | None) -> None:
        self.model, self.subjects, self.starts, self.workers = model, subjects, starts, workers
        self.axes = [model.space.names.index(name) for name in model.fitted]
        self.groups: dict[Hashable, list[int]] = {}
        for position, subject in enumerate(subjects):
            self.groups.setdefault(subject.key.get("condition"), []).append(position)

    def estimated(self, task: str, confidence: float | None, priors: Mapping[Hashable, Prior]) -> list[Estimate]:
        calls = [(self.model, x, self.starts, confidence, priors.get(x.key.get("condition"))) for x in self.subjects]
        try:
            # Threads start at once, and share the plans.
            return jobs.each(estimates.estimate, calls, task, self.workers, self.model.useful_threads, "threads")
        except BaseException:
            self.model.abandoned = True
            raise

    def summary(self, table: pd.DataFrame) -> pd.DataFrame:
        rows = [
            (condition, name, own.mean(), own.std(), own.median(), own.count())
            for condition, members in self.groups.items()
            for name, own in table.loc[members, self.model.fitted].items()
        ]
        summary = pd.DataFrame(rows, columns=["condition", "parameter", "mean", "sd", "median", "fits"])
        return summary if "condition" in table else summary.drop(columns="condition")

    def shrunk(self, found: list[Estimate], table: pd.DataFrame, summary: pd.DataFrame) -> list[Estimate]:
        """Estimates under each group's prior, which are also added to the tables."""
        priors, moments = {}, []
        for condition, members in self.groups.items():
            priors[condition], own = shrinkage.group_prior(self.model.space, [found[each] for each in members])
            moments.append(own.T[self.axes])
        summary[["group_mean", "group_sd"]] = np.concatenate(moments)
        found = self.estimated("Shrinking", None, priors)
        for name, axis in zip(self.model.fitted, self.axes, strict=True):
            table.insert(table.columns.get_loc(f"{name}_high") + 1, f"{name}_shrunk", [x.point[axis] for x in found])
        table["error"] = [first or second.error for first, second in zip(table["error"], found, strict=True)]
        return found


def _warn_of_failures(table: pd.DataFrame) -> None:
    failed = table[table["error"] != ""]
    if len(failed):
        who = listing(failed["participant"].tolist())
        message = f"{len(failed):,} of {len(table):,} fits failed, for participant {who}; see the 'error' column."
        warnings.warn(f"{message} {failed['error'].iloc[0]}", FitWarning, stacklevel=3)
