"""Fitting a model to each participant of a study."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count, number
from riskmdp.fitting import checks, cohorts, estimates, search, shrinkage
from riskmdp.fitting.catalogue import model_for
from riskmdp.fitting.models import Model, Subject
from riskmdp.fitting.records import Records
from riskmdp.model.labels import listing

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
    _model: Model = field()
    _table: pd.DataFrame = field()
    _fitted: list[tuple[Subject, np.ndarray]] = field()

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
        return f"Fit({self.model!r}, {len(table):,} fits{failed}, mean BIC {table['bic'].mean():.6g})"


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

    - `trials`: a DataFrame or a file (and its `sheet`), with a row per trial. `columns` maps our names to its own, and `missed`
      gives any codes for a missed response besides an empty cell and NA.
    - `task`: an MDP, `{condition: MDP}`, or "two-step". Conditions are fitted apart unless `by_condition` is False.
    - `model`: for an MDP, "neutral", "nested" (the default), "precommitted", "fixed" or "anxious", each with optional
      `stickiness`; for the two-step task, "cvar" (the default) or "mean".
    - `hold` sets parameters, and `bounds` moves the range searched.
    - `confidence`: that of the intervals, or None to do without.
    - `shrink`: add estimates that are shrunk towards the group's.
    - `starts`: how many points the smooth parameters are climbed from; ten in the two-step task.
    - `workers`: by default joblib's setting, or else every core. The result does not depend on it.
    """
    chosen = model_for(task, model, stickiness, bounds, hold)
    if confidence is not None:
        number("confidence", confidence, 0.5, 0.9999, "Write 95% as 0.95.")
    if shrink and confidence is None:
        raise InputError("Shrinkage weighs each participant by their intervals, so give a confidence.")
    points = chosen.starts(starts if starts is None else int(number("starts", count("starts", starts), 1, _MOST_STARTS)))
    records = Records(trials, chosen.layout, columns, missed, sheet, by_condition)
    subjects = chosen.subjects(records)
    chosen.prepare(chosen.space.natural(search.grid(chosen.space, search.along_tail(chosen.space), 1)))

    def estimated(task: str, confidence: float | None, priors: Mapping[Hashable, search.Prior]) -> list[estimates.Estimate]:
        jobs = [(chosen, subject, points, confidence, priors.get(subject.key.get("condition"))) for subject in subjects]
        return cohorts.each(estimates.estimate, jobs, workers, task)

    groups: dict[Hashable, list[int]] = {}
    for position, subject in enumerate(subjects):
        groups.setdefault(subject.key.get("condition"), []).append(position)
    if shrink:
        for members in groups.values():
            shrinkage.check_size(sum(subjects[each].choices > 0 for each in members))
    found = estimated(f"Fitting {chosen.name}", confidence, {})
    table = pd.DataFrame([estimates.row(chosen, *pair, confidence is not None) for pair in zip(subjects, found, strict=True)])
    free = {name: chosen.space.names.index(name) for name in chosen.shown}
    free = {name: axis for name, axis in free.items() if chosen.space.free[axis]}
    summaries = {condition: _summary(table.iloc[members], list(free)) for condition, members in groups.items()}
    if shrink:
        priors = {}
        for condition, members in groups.items():
            priors[condition], moments = shrinkage.group_prior(chosen.space, [found[each] for each in members])
            summaries[condition][["group_mean", "group_sd"]] = moments.T[list(free.values())]
        found = estimated("Shrinking", None, priors)
        for name, axis in free.items():
            table.insert(table.columns.get_loc(f"{name}_high") + 1, f"{name}_shrunk", [x.point[axis] for x in found])
        table["error"] = [first or second.error for first, second in zip(table["error"], found, strict=True)]
    _warn_of_failures(table)
    group = pd.concat(
        [
            rows.assign(condition=[condition] * len(rows))[[*records.keys[1:], *rows]]
            for condition, rows in summaries.items()
        ],
        ignore_index=True,
    )
    fitted = [(subject, each.point) for subject, each in zip(subjects, found, strict=True) if not each.error]
    return Fit(table, group, chosen, records.table, fitted)


def _summary(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    own = table[names]
    columns = {"mean": own.mean(), "sd": own.std(), "median": own.median(), "fits": own.count()}
    return pd.DataFrame(columns).rename_axis("parameter").reset_index()


def _warn_of_failures(table: pd.DataFrame) -> None:
    failed = table[table["error"] != ""]
    if len(failed):
        message = (
            f"{len(failed):,} of {len(table):,} fits failed, for participant {listing(failed['participant'].tolist())}; "
            f"see the 'error' column. {failed['error'].iloc[0]}"
        )
        warnings.warn(message, FitWarning, stacklevel=3)


class Likelihood:
    """The plain log likelihood, for other optimisers and samplers: `likelihood(tail=0.3, ...)`, or of an array.

    It is the sum over all participants in `trials`. An array holds the parameters in `names`, whose default ranges
    are in `bounds`. The arguments are those of `fit`.
    """

    def __init__(
        self,
        trials: Any,
        task: Any,
        model: str | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        missed: Any = None,
        sheet: str | None = None,
        stickiness: bool = False,
        hold: Mapping[str, float] | None = None,
    ) -> None:
        self._model = model_for(task, model, stickiness, None, hold)
        self._subjects = self._model.subjects(Records(trials, self._model.layout, columns, missed, sheet, True))
        spans = {parameter.name: parameter.bounds for parameter in self._model.space.parameters}
        self.names = [name for name in self._model.shown if spans[name][0] < spans[name][1]]
        self.bounds = [spans[name] for name in self.names]

    def __call__(self, values: Any = None, /, **named: float) -> float:
        if values is not None and not hasattr(values, "keys"):
            if np.shape(values) != (len(self.names),):
                raise InputError(f"Give {len(self.names)} numbers, for {listing(self.names)}.")
            values = dict(zip(self.names, values, strict=True))
        point = self._model.point(self._model.checked(values, "the parameters") | named)
        return sum(self._model.log_likelihood(subject.data, point) for subject in self._subjects)
