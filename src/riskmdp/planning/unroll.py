"""A finite process that encloses what a policy with a budget does.

The budget is continuous, so each state's range of budgets is cut at the policy's own edges and at budgets
that it is likely to hold. A situation is a state with one cut exactly, or with the stretch from one cut to
the next. An outcome takes a stretch to a span of stretches, and a junction then has a row for each. The
worst and best ways to choose those rows bound any objective. If every reachable budget is a cut, there is
nothing to choose and the process is exact.

Situations and junctions alternate, so each half of a step has the square root of the discount.
"""

import math

import numpy as np

from riskmdp.model import ragged
from riskmdp.model.process import Graph, Process
from riskmdp.policies import stepping
from riskmdp.policies.binding import Binding, Followed
from riskmdp.runtime import memory

_spend = stepping.spend.py_func


class Unrolling:
    """Situation 2i is cut i, and situation 2i + 1 is the stretch that begins there."""

    def __init__(self, binding: Binding, samples: int) -> None:
        assert binding.policy.memory is not None
        self.binding, self.base, self.budget = binding, binding.mdp.process, binding.policy.memory
        self.complete = True
        """Whether every budget that the policy can hold is a cut."""
        places, cuts = map(np.concatenate, zip(*self._edges(), *self._likely_budgets(samples), strict=True))
        _, self.place, self.cut = ragged.pooled(np.ones(len(cuts)), places, cuts)
        self.first_cut = np.searchsorted(self.place, np.arange((self.base.horizon or 1) * self.base.size + 1))
        self.stretch_end = np.append(np.nextafter(self.cut[1:], -np.inf), 0)
        self.stretch_end[self.first_cut[1:] - 1] = self.budget.high

    def _place(self, state: np.ndarray, step: np.ndarray | int) -> np.ndarray:
        return state if self.base.horizon is None else state + step * self.base.size

    def _edges(self) -> list[tuple[np.ndarray, np.ndarray]]:
        policy = self.binding.policy
        step, state = np.divmod(np.arange((self.base.horizon or 1) * self.base.size), self.base.size)
        own_node = policy.node(np.maximum(self.binding.own_state[state], 0), step)
        place, piece = ragged.members(policy.first_piece, own_node)
        return [(place, np.clip(policy.decisions.edge[piece], self.budget.low, self.budget.high))]

    def _act(self, state: np.ndarray, step: np.ndarray | int, budget: np.ndarray) -> Followed:
        followed = self.binding.outcomes(state, step, budget)
        for stuck in np.flatnonzero(followed.stuck)[:1]:
            raise self.binding.refusal(state[stuck], int(np.broadcast_to(step, state.shape)[stuck]))
        return followed

    def _likely_budgets(self, samples: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Follow every history while they are few, and then a weighted sample of them."""
        base, random = self.base, np.random.default_rng(0)
        state, weight = base.start, base.start_probability
        budget, found = np.full(len(state), self.budget.start), []
        for step in range(base.horizon or min(int(10 * base.duration), 3000)):
            found.append((self._place(state, step), budget))
            followed = self._act(state, step, budget)
            going_on = base.graph.successor[followed.outcome] < base.size
            before, outcome = followed.situation[going_on], followed.outcome[going_on]
            if not len(outcome) or step + 1 == base.horizon:
                return found
            weight, state, budget = ragged.pooled(
                weight[before] * followed.probability[going_on] ** 0.7,  # rare histories matter to a tail
                base.graph.successor[outcome].astype(np.int64),
                _spend(self.budget, budget[before], base.graph.reward[outcome]),
            )
            quota = 16 + int(samples * base.discount**step / base.duration)
            if len(weight) > quota:
                priority = weight / (1 - random.random(len(weight)))
                ranked = np.argpartition(-priority, quota)
                kept, self.complete = ranked[:quota], False
                state, budget, weight = state[kept], budget[kept], np.maximum(weight[kept], priority[ranked[quota]])
            weight /= weight.max()
        self.complete = False
        return found

    def _locate(self, place: np.ndarray, budget: np.ndarray) -> np.ndarray:
        found = np.empty(len(place), np.int64)
        stepping.find_pieces(self.first_cut, self.cut, place, budget, found)
        return found

    def _onward(self, situations: np.ndarray) -> tuple[Followed, np.ndarray]:
        """The situations' outcomes, and each one's junction, coded from its first and last situation; or -1."""
        base, cut = self.base, situations // 2
        step, state = np.divmod(self.place[cut], base.size)
        followed = self._act(state, step, self.cut[cut])
        successor = base.graph.successor[followed.outcome].astype(np.int64)
        going_on = (successor < base.size) & (step[followed.situation] + 1 != base.horizon)
        before, reward = followed.situation[going_on], base.graph.reward[followed.outcome[going_on]]
        place = self._place(successor[going_on], step[before] + 1)
        top = np.where(situations % 2, self.stretch_end[cut], self.cut[cut])
        low, high = (_spend(self.budget, end[before], reward) for end in (self.cut[cut], top))
        first, last = self._locate(place, low), self._locate(place, high)
        stretched = high > self.cut[first]
        junction = np.full(len(successor), -1)
        junction[going_on] = (2 * first + stretched) * 2 * len(self.cut) + 2 * last + stretched
        return followed, junction

    def _choices(self, junctions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The situations that junctions lead to, as (which junction, situation)."""
        first, last = np.divmod(junctions, 2 * len(self.cut))
        memory.require(100 * (last - first + 2).sum(), "Following this policy's budget", "Allow a larger tolerance.")
        which, cut = ragged.spans(first // 2, last // 2 + 1)
        return which, 2 * cut + first[which] % 2

    def process(self) -> Process:
        base = self.base
        start = 2 * self._locate(base.start, np.full(len(base.start), self.budget.start))
        reached, frontier = np.zeros(2 * len(self.cut), bool), start
        while len(frontier):
            reached[frontier] = True
            junction = self._onward(frontier)[1]
            following = self._choices(np.unique(junction[junction >= 0]))[1]
            frontier = np.unique(following[~reached[following]])

        situations = np.flatnonzero(reached)
        followed, junction = self._onward(situations)
        junctions, junction = np.unique(junction, return_inverse=True)
        ending = int(len(junctions) > 0 and junctions[0] < 0)
        junctions, junction = junctions[ending:], junction - ending
        which, target = self._choices(junctions)

        # Number the nodes, situations before junctions, within their layers.
        place = self.place[np.append(situations, junctions // (2 * len(self.cut))) // 2]
        layer = 2 * (place // base.size)
        layer[len(situations) :] -= base.horizon is not None
        horizon = base.horizon and 2 * base.horizon - 1
        counts = np.bincount(layer, minlength=horizon or 1)
        size, order = int(counts.max()), np.argsort(layer, kind="stable")
        local = np.empty(len(layer) + 1, np.int64)
        local[order], local[-1] = np.arange(len(layer)) - ragged.offsets(counts)[layer[order]], size

        owner = np.append(followed.situation, len(situations) + which)
        row = np.append(followed.situation, len(situations) + np.arange(len(which)))
        onward = np.append(np.where(junction < 0, -1, len(situations) + junction), np.searchsorted(situations, target))
        node = layer[owner] * size + local[owner]
        order = np.argsort(node, kind="stable")
        row_starts = ragged.run_starts(row[order])
        graph = Graph.of(
            ragged.offsets(np.bincount(node[order][row_starts], minlength=(horizon or 1) * size)),
            np.append(row_starts, len(order)),
            local[onward][order],
            np.append(followed.probability, np.ones(len(which)))[order],
            np.append(base.graph.reward[followed.outcome], np.zeros(len(which)))[order],
        )
        start = local[np.searchsorted(situations, start)]
        return Process(graph, size, math.sqrt(base.discount), horizon, start, base.start_probability)
