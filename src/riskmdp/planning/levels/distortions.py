"""How risk reweights outcomes: in one choice, and at every step of a policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.measures.base import Measure
from riskmdp.measures.nested import Nested, Objective
from riskmdp.model.chances import chances
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning import dispatch
from riskmdp.planning.backups import Backups
from riskmdp.planning.levels.given import complete_weights, memoryless, place_of
from riskmdp.planning.levels.labelled import by_action
from riskmdp.planning.levels.mixture import Mixture, visits
from riskmdp.planning.levels.space import Space
from riskmdp.runtime import memory


def distortion_weights(measure: Measure, outcomes: Any, probabilities: Any = None) -> pd.DataFrame:
    """Equation 2 for one choice: each outcome's probability, its weight, and their product, `distorted`."""
    if not isinstance(measure, Measure):
        raise InputError(f"Give a measure, such as CVaR(tail=0.3), not {measure!r}.")
    measure(outcomes, probabilities)  # refuses bad input
    values = np.array(outcomes, float)
    chance = np.full(len(values), 1 / len(values)) if probabilities is None else chances(probabilities, "They")
    table = pd.DataFrame({"outcome": values, "probability": chance, "weight": 0.0, "distorted": 0.0})
    distorted = measure.apply(values[chance > 0], chance[chance > 0])[1]
    table.loc[chance > 0, ["weight", "distorted"]] = np.stack([distorted / chance[chance > 0], distorted], axis=1)
    return table


@dataclass(frozen=True, eq=False, repr=False)
class Distortion:
    """A policy's transitions as a risk-averse agent imagines them."""

    _mixture: Mixture
    _values: np.ndarray

    @property
    def mdp(self) -> MDP:
        return self._mixture.space.mdp

    @cached_property
    def values(self) -> pd.Series | pd.DataFrame:
        """The policy's values by state (and level). With a horizon, at the first step."""
        return self._mixture.space.by_state(self._values)

    @cached_property
    def action_values(self) -> pd.Series:
        """Under a nested objective, the value of taking each (state, action) and then following the policy."""
        space, size = self._mixture.space, self.mdp.process.size
        if space.levels is not None:
            raise InputError("For risk levels, use risk_levels(...).action_values.")
        later = self._values[size if self.mdp.horizon else 0 :, 0][:size]
        scores = Backups(self.mdp.process, space.measure).scores(np.pad(later, (0, size + 1 - len(later))))
        return by_action(self.mdp, scores)[0].rename("value")

    @cached_property
    def transitions(self) -> pd.DataFrame:
        """A row for each outcome of each state (and step, and level), with the policy's coin flips pooled.

        `weight` is the paper's xi, and `distorted` is `weight * probability`. Under risk levels, `next_level`
        is `weight * level`.
        """
        space, mdp, moves = self._mixture.space, self.mdp, self._mixture.transitions(self._values)
        outcome = space.model_outcome[moves.outcome]
        columns = space.labelled(moves.node) | {
            "next_state": mdp.state_labels.index.to_flat_index()[mdp.outcomes.next_state[outcome]],
            mdp.pays: mdp.outcomes.signals[mdp.pays][outcome],
            "terminal": mdp.outcomes.terminal[outcome],
            "probability": moves.probability,
            "weight": moves.distorted / moves.probability,
            "distorted": moves.distorted,
        }
        return pd.DataFrame(columns | ({} if space.levels is None else {"next_level": moves.next_level}))

    def need(self, level: float | None = None) -> pd.Series:
        """The start's row of the distorted successor representation. Under risk levels, give the opening level."""
        space = self._mixture.space
        if (level is None) != (space.levels is None):
            raise InputError("Give the opening level for risk levels, as in need(0.1), and none for a nested measure.")
        column = 0 if space.levels is None else place_of(space.levels, level)
        opening = self._mixture.opening(self._values, column)
        found = visits(self._mixture.onward(self._values), opening, space.duration, 1e-12)[0]
        return pd.Series(found, self._index(), name="need")

    def successor_representation(self) -> pd.DataFrame:
        """The discounted visits to each column's state on beginning in each row's, under the distortion."""
        size = len(self._mixture.nodes)
        memory.require(40 * size**2, "The whole successor representation", "Use need() for the start's row.")
        matrix = np.linalg.inv(np.eye(size) - self._mixture.onward(self._values).toarray())
        return pd.DataFrame(np.maximum(matrix, 0), self._index(), self._index())

    def _index(self) -> pd.Index:
        columns = self._mixture.space.labelled(self._mixture.nodes)
        if len(columns) == 1:
            return self.mdp.state_labels.index
        return pd.MultiIndex.from_frame(pd.DataFrame(columns))

    def __repr__(self) -> str:
        return f"Distortion({len(self._mixture.nodes):,} nodes; see .transitions, .need and .successor_representation)"


def stepwise(objective: Any) -> Measure | None:
    """The measure that an objective applies at every step, if it is nested or the mean."""
    if isinstance(objective, Nested):
        return objective.measure
    return objective if isinstance(objective, Measure) and objective.neutral else None


def distortion(mdp: MDP, objective: Objective, policy: Any = None) -> Distortion:
    """The distorted transitions of a policy under a nested objective (equation 6); by default, of the best one."""
    if (measure := stepwise(objective)) is None:
        raise InputError(
            f"Give a nested objective, such as Nested(CVaR(0.1)), not {objective!r}. For CVaR of the whole return, "
            f"use risk_levels(...).distortion."
        )
    space = Space(checked_model(mdp), measure)
    chain = memoryless(mdp, dispatch.solve(mdp, objective).policy if policy is None else policy)
    mixture = Mixture(space, complete_weights(space, chain.binding.policy))
    return Distortion(mixture, mixture.evaluate(1e-12 * mdp.process.typical_reward))
