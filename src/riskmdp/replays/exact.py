"""Greedily optimal replay (Gagne & Dayan's equations 10 and 11), by branch and bound.

Ties in the start's true value go to the greater sum of true values, then the greater change in belief, then
the later node. Each candidate has upper bounds on the first two, which are tightened only while it can win.

Let a be the advantage of a candidate's new actions under the true values. No value moves against the sign
of a, or by more than `duration * a`. Where the backup is concave in the values, the distorted transitions P
bound it from above; so the changes d obey `d <= P d` at every other node, and the start gains at most the
candidate's need times `(d - P d)` at the candidate.
"""

import heapq
from functools import cached_property
from typing import Any

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.evar import EVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.planning.levels.mixture import Mixture, visits
from riskmdp.replays.planner import Planner

_TIE = 1e-9
# A candidate goes through these stages, each of which evaluates it to this share of its advantage.
_ROUGHNESS = (0.3, 0.02, 0.0)
_LAST, _EXACT = len(_ROUGHNESS) - 1, len(_ROUGHNESS)


class _Influence:
    """Upper bounds on what a rise in each node's backup does to the start's value, and to the sum of values."""

    def __init__(self, planner: Planner) -> None:
        self.planner, measure = planner, planner.space.measure
        tails = type(measure) in (Mean, CVaR, EVaR, MeanCVaR)
        self.concave = tails or (type(measure) is Entropic and measure.averse)

    @cached_property
    def onward(self) -> Any:
        return self.planner.policy.onward(self.planner.truth())

    @cached_property
    def bounds(self) -> np.ndarray:
        planner, duration, size = self.planner, self.planner.space.duration, len(self.planner.policy.nodes)
        if not self.concave:
            return np.full((2, size), duration) * [[1], [size]]
        openings = planner.policy.opening(planner.truth(), planner.column), np.ones(size)
        pairs = zip(openings, (1e-13, 1e-3), strict=True)
        return np.array([sum(visits(self.onward, opening, duration, error)) for opening, error in pairs])

    def push(self, node: int, changes: np.ndarray) -> float:
        """`d - P d` at a node."""
        links = slice(self.onward.indptr[node], self.onward.indptr[node + 1])
        return changes[node] - self.onward.data[links] @ changes[self.onward.indices[links]]


class Exact:
    def __init__(self, planner: Planner, random: np.random.Generator) -> None:
        self.planner, self.space = planner, planner.space
        self.offered = Mixture(self.space, planner.offered_weights, changing=True)
        self.bounds = np.full((2, len(self.offered.nodes)), -np.inf)
        self.stage, self.advantage = np.full(len(self.offered.nodes), _EXACT), np.zeros(len(self.offered.nodes))
        self._influence = _Influence(planner)
        self._bound(planner.nodes)

    def updated(self, node: int, readers: np.ndarray, changed: bool) -> None:
        touched = self.space.nodes_of(readers)
        self.offered.remix(touched)
        if changed:
            self._influence = _Influence(self.planner)
        self._bound(self.planner.nodes if changed else touched)

    def choose(self) -> int:
        truth, nodes, (gain, total) = self.planner.truth(), self.planner.nodes, self.bounds
        typical = self.space.mdp.process.typical_reward
        tie = _TIE * max(typical, abs(self.planner.start_value(truth)))
        least_gain = self._greatest(gain, nodes, tie / 100, -np.inf) - tie
        tie = _TIE * max(typical, np.abs(truth).mean())
        least_total = self._greatest(total, nodes[gain[nodes] >= least_gain], -tie, least_gain) - tie
        nodes = nodes[(gain[nodes] >= least_gain) & (total[nodes] >= least_total)]
        surprise = self.planner.surprise(nodes)
        return int(nodes[surprise >= surprise.max() - _TIE * max(typical, surprise.max())][-1])

    def _greatest(self, merit: np.ndarray, nodes: np.ndarray, slack: float, least_gain: float) -> float:
        """The greatest true merit among nodes that gain enough. Bounds more than `slack` above it are made exact."""
        exact = self.stage[nodes] == _EXACT
        known, hopefuls = merit[nodes[exact]].max(initial=-np.inf), nodes[~exact]
        heap = sorted(zip((-merit[hopefuls]).tolist(), hopefuls.tolist(), strict=True))
        while heap and -heap[0][0] >= known + slack:
            node = heapq.heappop(heap)[1]
            self._tighten(node)
            if self.bounds[0, node] < least_gain:
                continue
            if self.stage[node] == _EXACT:
                known = max(known, merit[node])
            else:
                heapq.heappush(heap, (-merit[node], node))
        return known

    def _bound(self, nodes: np.ndarray) -> None:
        """First bounds, from the advantage alone. An update that leaves the policy as it is gains exactly nothing."""
        planner, space = self.planner, self.space
        row, column = np.nonzero(planner.offered_weights != planner.policy.weights)
        self.bounds[:, nodes], self.stage[nodes] = 0.0, _EXACT
        nodes = np.intersect1d(nodes, space.row_state[row] * space.width + column)
        truth = planner.truth()
        self.advantage[nodes] = self.offered.scores(nodes, truth) - planner.policy.scores(nodes, truth)
        nodes = nodes[np.abs(self.advantage[nodes]) > planner.error / space.duration]
        rising, falling = nodes[self.advantage[nodes] > 0], nodes[self.advantage[nodes] < 0]
        returns = space.mdp.horizon is None  # or no node can come round again and compound its advantage
        self.stage[rising] = 0 if returns and self._influence.concave else _LAST
        self.stage[falling] = _LAST
        self.bounds[1, falling] = self.advantage[falling]
        if len(rising):
            most = self.advantage[rising] * (space.duration if returns else 1)
            self.bounds[:, rising] = np.minimum(self._influence.bounds[:, rising], [[1], [len(self.stage)]]) * most

    def _tighten(self, node: int) -> None:
        planner, truth = self.planner, self.planner.truth()
        rough = _ROUGHNESS[self.stage[node]] * self.advantage[node]
        values = self._tried(node, max(rough, planner.error))
        changes = (values - truth).ravel()
        if rough > planner.error:
            push = self._influence.push(node, changes) + 2 * (rough + planner.error)
            self.bounds[:, node] = np.minimum(self.bounds[:, node], self._influence.bounds[:, node] * push)
            self.stage[node] += 1
        else:
            self.bounds[:, node] = planner.start_value(values) - planner.start_value(truth), changes.sum()
            self.stage[node] = _EXACT

    def _tried(self, node: int, error: float) -> np.ndarray:
        """The true values if the update at a node were made, starting from the present ones."""
        planner = self.planner
        values, before = planner.truth().copy(), planner.policy.weights[self.space.place(node)].copy()
        planner.take(node, planner.offered_weights[self.space.place(node)])
        planner.policy.settle(values, np.array([node // self.space.width]), error)
        planner.take(node, before)
        return values
