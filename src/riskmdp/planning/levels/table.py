"""`risk_levels`: Gagne & Dayan's pCVaR, in the user's labels."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, number
from riskmdp.measures.cvar import CVaR
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning import dispatch
from riskmdp.planning.levels import given, policies
from riskmdp.planning.levels.distortions import Distortion
from riskmdp.planning.levels.labelled import by_action, by_state
from riskmdp.planning.levels.mixture import Mixture
from riskmdp.planning.levels.plan import LEVELS, Plan, plan
from riskmdp.planning.levels.space import Space
from riskmdp.policies.policy import Policy


@dataclass(frozen=True, eq=False, repr=False)
class RiskLevels:
    """What the recursion over risk levels claims. With a horizon, tables are for the first step.

    The best values that it claims can be better than any policy earns; `compare` shows by how much.
    """

    mdp: MDP
    values: pd.DataFrame
    """States x levels."""
    start: pd.Series
    """The value of the start at each level."""
    _plan: Plan
    _given: Policy | Mixture | None

    @property
    def error(self) -> float:
        """How far the values may be from the recursion's own answer. This says nothing of the true CVaR."""
        return self._plan.error

    @cached_property
    def action_values(self) -> pd.DataFrame:
        """(State, action) x levels."""
        return self._shown(by_action(self.mdp, self._convex.table()))

    @cached_property
    def actions(self) -> pd.DataFrame:
        """States x levels: the best action by `action_values`. Ties go to what is best at the levels above."""
        labels = pd.Series([*self.mdp.action_labels.values, None], dtype=object).to_numpy()
        chosen = labels[np.append(self.mdp.row_action, -1)[self._convex.best_rows()]]
        return self._shown(pd.DataFrame(chosen, self.mdp.state_labels.index, dtype=object))

    @cached_property
    def distortion(self) -> Distortion:
        """The distorted transitions over (state, level), and their successor representation."""
        return Distortion(self._mixture, self._stacked)

    def policy(self, tail: float, *, raising: float = 1.0, lowering: float = 1.0) -> Policy:
        """The policy that begins at the level `tail`, and carries its level from step to step.

        Bad luck raises the level and good luck lowers it. The anxious agent goes only the share `raising` of
        the way up, and `lowering` of the way down.
        """
        rates = {"raising": number("raising", raising, 0, 1), "lowering": number("lowering", lowering, 0, 1)}
        column = given.place_of(self._plan.grid.levels, tail)
        return policies.beginning(self._holding, self._mixture.space, self._stacked, column, **rates)

    def next_levels(self, state: Hashable, action: Hashable, level: float, step: int = 0) -> pd.DataFrame:
        """A row for each outcome of any action, taken at any level, with the level that would follow it."""
        mdp, graph, open_actions = self.mdp, self.mdp.process.graph, self.mdp.actions(state, step)
        if (label := mdp.action_labels.values[mdp.action_labels.code(action)]) not in open_actions:
            raise InputError(f"State {state!r} has no action {action!r}. Use one of {open_actions}.")
        row = mdp.process.at(int(step)).first_row[mdp.state_labels.code(state)] + open_actions.index(label)
        outcome = np.arange(graph.first_outcome[row], graph.first_outcome[row + 1])
        columns = {
            "next_state": mdp.state_labels.index.to_flat_index()[mdp.outcomes.next_state[outcome]],
            mdp.pays: mdp.outcomes.signals[mdp.pays][outcome],
            "probability": graph.probability[outcome],
            "next_level": self._convex.next_levels(step, np.array([row]), number("level", level, 0, 1)),
        }
        return pd.DataFrame(columns)

    def compare(self, tails: Any = None, *, tolerance: float | None = None) -> pd.DataFrame:
        """By level: the start's `claimed` value, the CVaR that the policy has `earned`, and the true `optimum`.

        The last two are the `value` of `evaluate` and of `solve`, to their `tolerance`.
        """
        tails = self.start.index if tails is None else given.checked_levels(tails)[0]
        rows = []
        for tail in map(float, tails):
            policy = self._given if isinstance(self._given, Policy) else self.policy(tail)
            claimed = self.start.iloc[given.place_of(self.start.index.to_numpy(), tail)]
            earned = dispatch.evaluate(self.mdp, policy, CVaR(tail), tolerance=tolerance).value
            rows.append((claimed, earned, dispatch.solve(self.mdp, CVaR(tail), tolerance=tolerance).value))
        return pd.DataFrame(rows, pd.Index(tails, name="level"), ["claimed", "earned", "optimum"])

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        return _columns(table, self._plan.grid.levels, self.start.index.to_numpy())

    @property
    def _convex(self) -> Plan:
        if isinstance(self._given, Mixture):
            raise InputError("A policy that differs by level has no action values. See .distortion.transitions.")
        if self.values.isna().any(axis=None):
            raise InputError("Action values need a policy with an action in every state. Fill in its gaps.")
        return self._plan

    @cached_property
    def _stacked(self) -> np.ndarray:
        by_step = self._plan.by_step
        return np.vstack([*by_step[: self.mdp.horizon or 1, :-1], by_step[0, -1]])

    @cached_property
    def _mixture(self) -> Mixture:
        if isinstance(self._given, Mixture):
            return self._given
        space = Space(self.mdp, levels=self._plan.grid.levels)
        if self._given is not None:
            return Mixture(space, given.complete_weights(space, self._given))
        weights, size = np.zeros((len(space.model_row), space.width)), self.mdp.process.size
        for step in range(self.mdp.horizon or 1):
            rows = self._plan.best_rows(step)
            weights[space.graph.first_row[step * size] + rows[rows >= 0], np.nonzero(rows >= 0)[1]] = 1
        return Mixture(space, weights)

    @cached_property
    def _holding(self) -> Policy:
        return policies.holding(self._mixture, self._stacked)

    def __repr__(self) -> str:
        claims = ", ".join(f"{level:g}: {value:.5g}" for level, value in self.start.iloc[:8].items())
        more = ", ..." if len(self.start) > 8 else ""
        return f"RiskLevels(claimed at the start {{{claims}{more}}}; .compare() gives what is earned, and the optimum)"


def _columns(table: pd.DataFrame, grid: np.ndarray, shown: np.ndarray) -> pd.DataFrame:
    return table.iloc[:, np.searchsorted(grid, shown)].set_axis(pd.Index(shown, name="level"), axis=1)


def risk_levels(mdp: MDP, levels: Any = None, policy: Any = None) -> RiskLevels:
    """Gagne & Dayan's precommitted CVaR by interpolation over `levels` (equations 12 to 14).

    Without `policy` it optimises, and its values are then an optimistic bound on the best CVaR; `solve` gives
    the true one. `policy` is any without memory, one that holds a level, or a table of actions, states x levels.
    The levels 0 and 1 always join the grid. The default is 0 and 20 levels log-spaced from 0.01 to 1.
    """
    process = checked_model(mdp).process
    evaluated: Policy | Mixture | None = None
    if levels is None and given.differs_by_level(policy):
        levels = policy.columns if isinstance(policy, pd.DataFrame) else policy.memory.levels
    shown, grid = given.checked_levels(LEVELS if levels is None else levels)
    known = np.ones(process.size, bool)
    if policy is None:
        found = plan(process, grid)
    elif given.differs_by_level(policy):
        space = Space(mdp, levels=grid)
        evaluated = Mixture(space, given.level_weights(space, policy))
        error, by_step = 1e-9 * process.typical_reward, np.zeros(((mdp.horizon or 0) + 1, process.size + 1, len(grid)))
        by_step[: mdp.horizon or 1, :-1] = evaluated.evaluate(error)[:-1].reshape(-1, process.size, len(grid))
        found = Plan(process, space.tools.grid, by_step, error)
    else:
        chain = given.memoryless(mdp, policy)
        known, evaluated = chain.defined(), chain.binding.policy
        found = replace(plan(chain.process, grid), process=process)
    values = by_state(mdp, found.by_step[0])
    values[~known] = np.nan
    if isinstance(evaluated, Mixture):
        claims = [evaluated.space.start(found.by_step[0], column)[0] for column in np.searchsorted(grid, shown)]
    else:
        claims = [found.at_start(level)[0] for level in shown]
    start = pd.Series(mdp.sign * np.array(claims) + 0.0, pd.Index(shown, name="level"), name="claimed")
    return RiskLevels(mdp, _columns(values, grid, shown), start, found, evaluated)
