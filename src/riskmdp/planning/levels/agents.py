"""Two more agents that keep no memory: fixed CVaR, and pessimism about one's own future actions."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, NotConverged, number
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning.backups import Backups
from riskmdp.planning.levels import sweeps
from riskmdp.planning.levels.given import checked_levels
from riskmdp.planning.levels.labelled import by_action, by_state
from riskmdp.planning.levels.plan import LEVELS, plan, require_end
from riskmdp.policies.plain import from_rows
from riskmdp.policies.policy import Policy
from riskmdp.runtime import memory, progress


@dataclass(frozen=True, eq=False, repr=False)
class Outlook:
    """What an agent believes, and what it does. `evaluate` gives what its policy really earns."""

    value: float
    """Its belief about the start."""
    values: pd.Series
    action_values: pd.Series
    """By (state, action). With a horizon, this and `values` are for the first step."""
    policy: Policy
    consistent: bool = True
    """False if its choices went round in a cycle. The values and policy are then those of its last choices."""

    def __repr__(self) -> str:
        return f"Outlook(believes the start is worth {self.value:.6g}{'' if self.consistent else '; choices cycle'})"


def _outlook(mdp: MDP, value: float, values: np.ndarray, scores: np.ndarray, rows: Any, consistent: bool) -> Outlook:
    policy = from_rows(mdp, np.concatenate(rows), mdp.horizon)
    tables = by_state(mdp, values)[0].rename("value"), by_action(mdp, scores)[0].rename("value")
    return Outlook(mdp.sign * value + 0.0, *tables, policy, consistent)


def _in_model(mdp: MDP, step: int, rows: np.ndarray) -> np.ndarray:
    return np.where(rows < 0, -1, rows + mdp.process.at(step).first_row[0])


def fixed_cvar(mdp: MDP, tail: float, levels: Any = None) -> Outlook:
    """The agent that backs up whole CVaR curves, but everywhere takes the action that is best at its own tail.

    This is fCVaR in Gagne & Dayan, "Two steps to risk sensitivity". `levels` is as for `risk_levels`.
    """
    tail, grid = CVaR(tail).tail, checked_levels(LEVELS if levels is None else levels)[1]
    found = plan(checked_model(mdp).process, grid, fixed=tail)
    column = int(np.searchsorted(found.grid.levels, tail))
    rows = [_in_model(mdp, step, found.best_rows(step)[:, column]) for step in range(mdp.horizon or 1)]
    tables = found.by_step[0, :, column], found.table()[:, column]
    return _outlook(mdp, found.at_start(tail)[0], *tables, rows if found.consistent else [found.held], found.consistent)


def pessimistic(mdp: MDP, pessimism: float, measure: Measure | None = None) -> Outlook:
    """The agent of Zorowitz, Momennejad & Daw (2020), who fears that it will later take the worst action.

    `V = (1 - pessimism) max Q + pessimism min Q`, and it takes the action with the best Q. A `measure` in
    place of the mean makes it pessimistic about outcomes as well.
    """
    process, pessimism = checked_model(mdp).process, number("pessimism", pessimism, 0, 1, "At 0 it trusts itself.")
    if not isinstance(measure, Measure | None):
        raise InputError(f"Give a measure to apply at each step, such as CVaR(tail=0.3), not {measure!r}.")
    require_end(process)
    memory.require(24 * (mdp.horizon or 1) * process.size, "A policy for every step", "Shorten the horizon.")
    backups, values = Backups(process, measure or Mean()), np.zeros(process.size + 1)
    enough = 1e-9 * process.typical_reward / process.duration
    rows = np.empty((mdp.horizon or 1, process.size, 1), np.int64)
    most = mdp.horizon or 100 + 2 * process.steps_until(enough)
    for done in itertools.count(1):
        step = (mdp.horizon or done) - done
        first_row, scores = process.at(step).first_row, backups.scores(values, step)
        first_row = first_row - first_row[0]
        acts = np.flatnonzero(np.diff(first_row))
        before, values = values, np.zeros_like(values)
        best, worst = (extreme.reduceat(scores, first_row[acts]) for extreme in (np.maximum, np.minimum))
        values[acts] = (1 - pessimism) * best + pessimism * worst
        sweeps.choose(first_row, scores[:, None].copy(), 0.0, rows[step])
        progress.report("Solving", done / most)
        if done == mdp.horizon or (not mdp.horizon and np.allclose(values, before, sweeps.NOISE, enough)):
            break
        if done == most:
            raise NotConverged("Rounding keeps the values from settling. Use a lower discount or a horizon.")
    chosen = [_in_model(mdp, step, layer[:, 0]) for step, layer in enumerate(rows)]
    return _outlook(mdp, backups.at_start(values), values, scores, chosen, True)
