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
# A candidate is evaluated to these shares of its advantage, then to a share of the most it can gain, then exactly.
_ROUGHNESS, _SHARE_OF_GAIN = (0.3, 0.02), 0.01
_CLOSE, _LAST, _EXACT = range(len(_ROUGHNESS), len(_ROUGHNESS) + 3)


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
        self._best: tuple[int, np.ndarray] | None = None
        """The likely winner and its true values, which need not be worked out again."""
        self._bound(planner.nodes)

    def updated(self, node: int, readers: np.ndarray, changed: bool) -> None:
        touched = self.space.nodes_of(readers)
        self.offered.remix(touched)
        if changed and self._best and self._best[0] == node:
            self.planner.know(self._best[1])
        self._best = None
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
        differs = np.zeros(len(self.stage), bool)
        differs[space.row_state[row] * space.width + column] = True
        self.bounds[:, nodes], self.stage[nodes] = 0.0, _EXACT
        nodes = nodes[differs[nodes]]
        truth = planner.truth()
        self.advantage[nodes] = self.offered.scores(nodes, truth) - planner.policy.scores(nodes, truth)
        nodes = nodes[np.abs(self.advantage[nodes]) > planner.error / space.duration]
        rising, falling = nodes[self.advantage[nodes] > 0], nodes[self.advantage[nodes] < 0]
        returns = space.mdp.horizon is None  # or no node can come round again and compound its advantage
        self.stage[rising] = 0 if returns and self._influence.concave else _CLOSE if returns else _LAST
        self.stage[falling] = _LAST
        self.bounds[1, falling] = self.advantage[falling]
        if len(rising):
            most = self.advantage[rising] * (space.duration if returns else 1)
            self.bounds[:, rising] = np.minimum(self._influence.bounds[:, rising], [[1], [len(self.stage)]]) * most

    def _tighten(self, node: int) -> None:
        planner, truth = self.planner, self.planner.truth()
        stage = self.stage[node]
        rough = _ROUGHNESS[stage] * self.advantage[node] if stage < _CLOSE else _SHARE_OF_GAIN * self.bounds[0, node]
        exact = stage == _LAST or rough <= planner.error * (1e4 if stage == _CLOSE else 1)
        values = self._tried(node, planner.error if exact else rough)
        changes, gain = (values - truth).ravel(), planner.start_value(values) - planner.start_value(truth)
        if exact:
            self.bounds[:, node], self.stage[node] = (gain, changes.sum()), _EXACT
            if self._best is None or tuple(self.bounds[:, node]) >= tuple(self.bounds[:, self._best[0]]):
                self._best = node, values
            return
        error, self.stage[node] = rough + 2 * planner.error, stage + 1
        self.bounds[:, node] = np.minimum(self.bounds[:, node], (gain + error, changes.sum() + len(changes) * error))
        if self._influence.concave:
            push = self._influence.push(node, changes) + 2 * error
            self.bounds[:, node] = np.minimum(self.bounds[:, node], self._influence.bounds[:, node] * push)

    def _tried(self, node: int, error: float) -> np.ndarray:
        """The true values if the update at a node were made, starting from the present ones."""
        planner = self.planner
        values, before = planner.truth().copy(), planner.policy.weights[self.space.place(node)].copy()
        planner.take(node, planner.offered_weights[self.space.place(node)])
        planner.policy.settle(values, np.array([node // self.space.width]), error)
        planner.take(node, before)
        return values
