"""Simulated cohorts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count
from riskmdp.fitting.catalogue import is_two_step, model_for
from riskmdp.fitting.models import Model, Session
from riskmdp.policies.agent import generator
from riskmdp.runtime import memory, progress


@dataclass(frozen=True, eq=False)
class Cohort:
    """The answer of `simulate`."""

    trials: pd.DataFrame
    """As `fit` takes them."""
    participants: pd.DataFrame
    """Each one's true parameters."""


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
    memory.require(count("participants", size) * (10_000 + 200.0 * (trials or 500)), "The cohort", "Simulate less.")
    truth, tables = _drawn(chosen, int(size), parameters, random), []
    for done, (_, own) in enumerate(truth.iterrows()):
        progress.report("Simulating", done / len(truth))
        tables.append(chosen.play(chosen.point(own), session, random))
    played = pd.concat(tables, keys=range(1, len(truth) + 1), names=["participant"]).reset_index("participant")
    truth.insert(0, "participant", range(1, len(truth) + 1))
    return Cohort(played.reset_index(drop=True), truth)


def _drawn(model: Model, size: int, given: Any, random: np.random.Generator) -> pd.DataFrame:
    """Each participant's true parameters. One that is typically 0, and was not asked for, gets no column."""
    if isinstance(given, pd.DataFrame):
        table, spans = given, {}
    else:
        table, spans = pd.DataFrame(), model.checked(given, "parameters")
    columns = {}
    for name in model.shown:
        if name in table:
            columns[name] = table[name].to_numpy()
            continue
        parameter = model.space.parameters[model.space.names.index(name)]
        span = parameter.span(spans.get(name, parameter.typical), "parameters")
        if span != (0, 0) or name in spans:
            columns[name] = random.uniform(*span, size)
    return pd.DataFrame(columns)
