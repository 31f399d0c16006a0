"""An agent part of the way through planning."""

import numpy as np

from riskmdp.planning.levels.mixture import Mixture
from riskmdp.planning.levels.space import Space

# Exact replay keeps true values to this share of a typical reward, far inside what it counts as a tie.
EXACT = 1e-12
# Heuristics keep them to this share of the larger of a typical reward and the start's value.
_SIX_DIGITS = 1e-6


def uniform(space: Space) -> np.ndarray:
    return np.repeat(1 / np.diff(space.graph.first_row)[space.row_state, None], space.width, axis=1)


def first_beliefs(space: Space) -> np.ndarray:
    """Each state's expected immediate reward under the uniform policy."""
    beliefs = space.zeros()
    np.add.at(beliefs, space.row_state, uniform(space) * space.graph.mean_reward[:, None])
    return beliefs


class Planner:
    """Its beliefs and policy, what an update at each node would make of them, and the policy's true values.

    An update is equation 17, or 14 under risk levels: the belief becomes the best Q-value, and the policy
    takes the actions that reach it with equal chances.
    """

    def __init__(self, space: Space, column: int, exact: bool) -> None:
        self.space, self.column, self.exact = space, column, exact
        self.error = (EXACT if exact else _SIX_DIGITS) * space.mdp.process.typical_reward
        self.beliefs, self.policy = first_beliefs(space), Mixture(space, uniform(space), changing=True)
        self.offered_beliefs, self.offered_weights = space.zeros(), uniform(space)
        self.states = np.flatnonzero(np.diff(space.graph.first_row))
        self.nodes = space.nodes_of(self.states)
        space.improve(self.states, self.beliefs, self.offered_beliefs, self.offered_weights)
        self._truth, self._changed = self.policy.evaluate(self.error), set[int]()

    def truth(self) -> np.ndarray:
        """The policy's true values."""
        if self._changed:
            self.policy.settle(self._truth, np.array(sorted(self._changed)), self.error)
            self._changed.clear()
            if not self.exact:
                self._rescale()
        return self._truth

    def know(self, truth: np.ndarray) -> None:
        """Take these as the policy's true values."""
        self._truth = truth
        self._changed.clear()

    def _rescale(self) -> None:
        allowed = _SIX_DIGITS * max(self.space.mdp.process.typical_reward, abs(self.start_value(self._truth)))
        if allowed < self.error:
            self.policy.settle(self._truth, self.states, allowed / 2)
        if not allowed / 4 < self.error <= allowed:
            self.error = allowed / 2

    def start_value(self, values: np.ndarray) -> float:
        return self.space.start(values, self.column)[0]

    def surprise(self, nodes: np.ndarray) -> np.ndarray:
        """How far an update would move the belief at some nodes."""
        return np.abs(self.offered_beliefs.ravel()[nodes] - self.beliefs.ravel()[nodes])

    def take(self, node: int, weights: np.ndarray) -> bool:
        """Let the policy at a node take its rows with these chances. Returns whether this changes it."""
        held = self.policy.weights[self.space.place(node)]
        if (held == weights).all():
            return False
        held[:] = weights
        self.policy.remix(np.array([node]))
        return True

    def update(self, node: int) -> tuple[np.ndarray, bool]:
        """Returns the states whose offers may have changed, and whether the policy has."""
        state = node // self.space.width
        if changed := self.take(node, self.offered_weights[self.space.place(node)]):
            self._changed.add(state)
        self.beliefs.flat[node] = self.offered_beliefs.flat[node]
        first, reader = self.space.readers
        readers = reader[first[state] : first[state + 1]]
        self.space.improve(readers, self.beliefs, self.offered_beliefs, self.offered_weights)
        return readers, changed
