"""Orders of replay that an agent could follow: they use its beliefs, and never the true values."""

import numpy as np

from riskmdp.planning.levels.mixture import visits
from riskmdp.replays.planner import Planner

_SURPRISE_SHARE, _PLAIN_WEIGHT, _FLOOR = 0.1, 2.0, 0.15


class Random:
    def __init__(self, planner: Planner, random: np.random.Generator) -> None:
        self.nodes, self.random = planner.nodes, random

    def choose(self) -> int:
        return int(self.nodes[self.random.integers(len(self.nodes))])

    def updated(self, node: int, readers: np.ndarray, changed: bool) -> None:
        pass


class Sweeping:
    """Prioritised sweeping (Moore & Atkeson 1993). The backup weighs only the tail, so surprise is in the tail."""

    def __init__(self, planner: Planner, random: np.random.Generator) -> None:
        self.planner, self.priority = planner, np.full(len(planner.policy.nodes), -1.0)
        self.priority[planner.nodes] = self._local(planner.nodes)

    def _local(self, nodes: np.ndarray) -> np.ndarray:
        return self.planner.surprise(nodes)

    def choose(self) -> int:
        return int(np.argmax(self.priority))

    def updated(self, node: int, readers: np.ndarray, changed: bool) -> None:
        nodes = np.append(self.planner.space.nodes_of(readers), node)
        self.priority[nodes] = self._local(nodes)


class GainNeed(Sweeping):
    """Gain times need (Mattar & Daw 2018), with need from the distorted successor representation.

    Gain is how much better the new actions are believed to be than the old, plus a little of the surprise, so
    that news travels on where the actions stay. Need is the start's distorted visits. Nature turns to new routes as
    the known ones are made safe, so it also counts the visits of a plain random walk, and a floor.
    """

    def __init__(self, planner: Planner, random: np.random.Generator) -> None:
        super().__init__(planner, random)
        self.plain = self._visits(None)
        self.need, self.stale = self._need(), 0

    def _local(self, nodes: np.ndarray) -> np.ndarray:
        planner = self.planner
        gain = planner.offered_beliefs.ravel()[nodes] - planner.policy.scores(nodes, planner.beliefs)
        return np.maximum(gain, 0) + _SURPRISE_SHARE * planner.surprise(nodes)

    def _visits(self, values: np.ndarray | None) -> np.ndarray:
        planner = self.planner
        opening = planner.policy.opening(planner.beliefs, planner.column)
        return visits(planner.policy.onward(values), opening, planner.space.duration, 0.01)[0]

    def _need(self) -> np.ndarray:
        need = self._visits(self.planner.beliefs) + _PLAIN_WEIGHT * self.plain
        return need + _FLOOR * need.mean()

    def choose(self) -> int:
        return int(np.argmax(self.priority * self.need))

    def updated(self, node: int, readers: np.ndarray, changed: bool) -> None:
        super().updated(node, readers, changed)
        self.stale += 1
        if self.stale >= max(4, len(self.need) / 100):  # so that need takes a steady share of the time
            self.need, self.stale = self._need(), 0
