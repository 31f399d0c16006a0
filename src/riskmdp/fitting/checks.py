"""Simulated against observed choices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, count
from riskmdp.fitting.models import Model, Subject
from riskmdp.policies.agent import generator
from riskmdp.runtime import memory, progress


@dataclass(frozen=True, eq=False)
class Check:
    """The answer of `Fit.check`."""

    model: str
    table: pd.DataFrame
    """A row per behaviour: its `observed` share of `trials`, the `simulated` mean, and `low` and `high`, between
    which 95% of the simulated studies lie."""

    def plot(self, ax: Any = None) -> Any:
        """Observed shares against the simulated bands. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.choice_check(self, ax=ax)


def check(model: Model, fitted: list[tuple[Subject, np.ndarray]], simulations: int, seed: Any) -> Check:
    if not fitted:
        raise InputError("Every fit failed, so there is nothing to simulate. See the 'error' column.")
    simulations, random, behaviours = count("simulations", simulations), generator(seed), model.behaviours()
    memory.require(48 * (simulations + 1) * len(behaviours), "The check", "Ask for fewer simulations.")
    tallies: dict[Any, np.ndarray] = {}
    for done, (subject, point) in enumerate(fitted):
        progress.report("Simulating", done / len(fitted))
        simulated = (model.tally(model.replay(subject.data, point, random)) for _ in range(simulations))
        condition = None if "condition" in behaviours else subject.key.get("condition")
        tallies[condition] = tallies.get(condition, 0) + np.array([model.tally(subject.data), *simulated])
    tables = []
    for condition, tally in tallies.items():
        shares = pd.DataFrame(tally[:, 0]) / tally[:, 1]
        observed, simulated = shares.iloc[0], shares.iloc[1:]
        table = behaviours.assign(trials=tally[0, 1].astype(int), observed=observed, simulated=simulated.mean())
        table = table.assign(low=simulated.quantile(0.025), high=simulated.quantile(0.975))
        if condition is not None:
            table.insert(0, "condition", [condition] * len(table))
        tables.append(table[table["trials"] > 0])
    return Check(model.name, pd.concat(tables, ignore_index=True))
