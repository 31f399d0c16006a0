"""Mean and nested objectives with no discount or horizon: the total reward until the episode ends.

Loops that pay nothing give the backup many fixed points. The right one is the limit of the discounted
values, so Newton's method follows those towards a discount of 1, and what it reaches is then checked:

- Values at or above their own backup bound every policy, unless a set of negative ones can all be raised.
- Values at or below a policy's backup are earned by it, unless a set of positive ones can all be lowered.
- A set of states whose values fall (or rise) with every backup, whatever the others are worth, is infinite.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning import linear, loops, sweeps
from riskmdp.planning.accuracy import INFINITE, RICHES, ROUNDING, RUIN, Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.iteration import Iteration
from riskmdp.planning.plans import Unbounded
from riskmdp.runtime import progress

Solution = tuple[np.ndarray, np.ndarray, np.ndarray]

_LEAKS = (1e-3, 1e-6, 1e-9, 1e-12)
_NEWTON_STEPS = 300
_WARM_START_FROM = 2000


def solve(backups: Backups, tolerance: Tolerance, guess: tuple[np.ndarray, np.ndarray] | None = None) -> Solution:
    """Lower and upper values by state, and the rows that earn the lower ones. Raises if the start's is not finite.

    `guess` has values and rows to try first.
    """
    acts = np.diff(backups.process.graph.first_row) > 0
    if guess and np.isfinite(guess[0]).all() and (found := _Total(backups, tolerance, acts).run_from(*guess)):
        return found
    reached = loops.reachable(backups.process)
    if (acts & ~reached).any():
        with suppress(Unbounded):  # trouble that the start cannot reach must not stand in its way
            low, high, choice = _Total(backups, tolerance, acts).run()
            if np.isfinite(low[backups.process.start]).any():
                return low, high, choice
    low, high, choice = _Total(backups, tolerance, acts & reached).run()
    low[:-1][acts & ~reached] = high[:-1][acts & ~reached] = np.nan
    return low, high, choice


class _Total:
    def __init__(self, backups: Backups, tolerance: Tolerance, acts: np.ndarray) -> None:
        self.backups, self.process, self.tolerance = backups, backups.process, tolerance
        graph = self.process.graph
        self.acts, self.nodes = np.append(acts, False), np.flatnonzero(acts)
        self.values, self.noise = np.zeros(self.process.size + 1), np.zeros(self.process.size + 1)
        self.choice = np.where(np.diff(graph.first_row) > 0, graph.first_row[:-1], -1)
        self.infinite_loops: list[int] = []
        self.restless: int | None = None
        self.solve = linear.Solver()

    def run_from(self, values: np.ndarray, choice: np.ndarray) -> Solution | None:
        self.values, self.choice = values.copy(), choice.copy()
        return self._finished()

    def run(self) -> Solution:
        if len(self.nodes) > _WARM_START_FROM:
            values, choice = self.values, self.choice
            if len(self.process.graph.mean_reward) > len(self.nodes):  # there are choices to make
                rough = Tolerance(None, 1e-6, self.process.typical_reward)
                values, _, choice = Iteration(self._leaking(_LEAKS[0]), rough).run()
            if found := self.run_from(values * self.acts, choice):
                return found
            self.values, self.choice, self.restless = values, choice, None
        for stage, leak in enumerate(_LEAKS):
            progress.report("Solving", stage / len(_LEAKS))
            self._newton(self._leaking(leak))
            while self._set_aside_infinite():
                self._newton(self._leaking(leak))
            if abs(start := self.backups.at_start(self.values)) > INFINITE:
                raise self._cause(int(np.sign(start)))
            held = self.values.copy(), self.choice.copy()
            if found := self._finished():
                return found
            self.values, self.choice = held
        if self.restless is not None:
            raise Unbounded(self.restless, 0)
        return np.full(len(self.values), -np.inf), np.full(len(self.values), np.inf), self.choice

    def _finished(self) -> Solution | None:
        # A leak leaves a trace of rounding on values that are truly 0, and without it nothing would wear that off.
        self.values[np.abs(self.values) < 2 * ROUNDING * self.process.typical_reward] = 0.0
        error = self._newton(self.backups)
        return None if error is None else self._certified(error)

    def _leaking(self, leak: float) -> Backups:
        return Backups(replace(self.process, discount=1 - leak), self.backups.measure)

    def _cause(self, sign: int) -> Unbounded:
        reached = loops.reachable(self.process)
        candidates = [state for state in self.infinite_loops if self.values[state] * sign > 0]
        return Unbounded(max(candidates or self.infinite_loops, key=reached.__getitem__), sign)

    def _improve(self, backups: Backups) -> bool:
        """Rows are kept on a tie, so a policy that ends is never traded for one that waits."""
        scores, first_row = backups.scores(self.values), self.process.graph.first_row
        best = ragged.greatest(first_row, scores)[self.nodes]
        better = scores[best] > scores[self.choice[self.nodes]] + 4 * self.noise[self.nodes]
        self.choice[self.nodes[better]] = best[better]
        return bool(better.any())

    def _newton(self, backups: Backups) -> np.ndarray | None:
        """Solve `V = backup(V)` in place. Returns how far rounding may have moved each value; None on failure."""
        nodes, values, discount = self.nodes, self.values, backups.process.discount
        for turn in range(_NEWTON_STEPS if len(nodes) else 0):
            # Early on both sides move at once. That can cycle or, undiscounted, favour waiting; so otherwise the agent
            # lets nature settle first.
            if discount < 1 and turn < _NEWTON_STEPS // 10:
                self._improve(backups)
            scores, weights, paid = self._linearised(backups)
            self.noise[nodes] = ROUNDING * (np.abs(values[nodes]) + weights @ np.abs(values) + paid)
            among = discount * weights[:, nodes]
            trapped = loops.closed(among) if discount == 1 else np.zeros(len(nodes), bool)
            if (paid[trapped] > 0).any():
                self.restless = int(nodes[trapped & (paid > 0)][0])
                return None
            # Being held for ever is worth 0. Below that, nature holds on only because rounding broke a tie.
            held = np.minimum(values[nodes], 0)
            residual = np.where(trapped, held, scores) - values[nodes]
            among.data[np.repeat(trapped, np.diff(among.indptr))] = 0
            if (np.abs(np.stack([residual, scores - values[nodes]])) <= self._floor()).all():
                if not self._improve(backups):
                    return self.solve(among, 2 * np.abs(residual) + self.noise[nodes]) if discount == 1 else residual
            elif turn > _NEWTON_STEPS // 2 and turn % 8:  # plain backups, for measures that are not concave
                values[nodes] = scores
            elif (change := self.solve(among, residual)) is None or not np.abs(change).max() < INFINITE:
                return None
            else:
                values[nodes] = np.where(trapped, held, values[nodes] + change)
        return None if len(nodes) else np.zeros(0)

    def _floor(self) -> np.ndarray:
        return 4 * self.noise[self.nodes] + ROUNDING * 1e-3 * self.process.typical_reward

    def _linearised(self, backups: Backups) -> tuple[np.ndarray, Any, np.ndarray]:
        """For each chosen row: its score, its distorted chance of each next state, and its mean absolute reward."""
        graph, rows = self.process.graph, self.choice[self.nodes]
        which, outcomes = ragged.members(graph.first_outcome, rows)
        scores, weights = backups.distorted(rows, self.values)
        shape = len(rows), len(self.values)
        matrix = sparse.csr_array((weights, (which, graph.successor[outcomes])), shape)
        return scores, matrix, np.bincount(which, weights * np.abs(graph.reward[outcomes]), len(rows))

    def _sustained(
        self, process: Process, sign: int, nodes: np.ndarray, inside: np.ndarray, outside: np.ndarray, margin: float
    ) -> np.ndarray:
        """The largest set of these nodes that a backup moves `margin` roundings past `inside`, in the sign's way."""
        backups, values = self.backups, outside.copy()
        values[nodes] = inside[nodes]
        target = inside + sign * margin * (self.noise + ROUNDING * np.abs(inside))
        nodes = nodes[np.argsort(inside[nodes])].astype(np.uint32)
        while True:
            fixed = (backups.rule, backups.formula, sign, target, outside, values, backups.scratch())
            if (kept := sweeps.peel(process.graph, nodes, *fixed)) == len(nodes):
                return nodes
            nodes = nodes[:kept][::-1].copy()

    def _set_aside_infinite(self) -> bool:
        values, before = self.values, len(self.nodes)
        for sign, far, other in ((-1, RUIN, RICHES), (1, RICHES, RUIN)):
            outside = np.where(sign * values > INFINITE, values, other)
            found = self._sustained(self.process, sign, self.nodes[sign * values[self.nodes] > 0], values, outside, 16)
            self.infinite_loops += loops.on_cycles(self.process, found).tolist()
            while len(found):
                values[found], self.nodes = far, np.setdiff1d(self.nodes, found)
                self._improve(self.backups)
                found = self.nodes[sign * self.backups.scores(values)[self.choice[self.nodes]] > INFINITE]
        return len(self.nodes) < before

    def _certified(self, error: np.ndarray) -> Solution | None:
        process, values, nodes = self.process, self.values, self.nodes
        recurring = process.graph.reward[process.graph.successor < process.size]
        below, above = np.abs(error), np.abs(error)
        if not ((recurring < 0).all() or (recurring > 0).all()):
            start = self.backups.at_start(values)
            # A set that is slowly left must be raised far enough for its leak to show through rounding.
            nudge = max(self.tolerance.allowed(start, start) / 8, 64 * above.max(initial=0))
            if neutral := self.backups.measure.neutral:
                nudge = np.abs(values[nodes]).max(initial=0) + process.typical_reward
            raised = self._sustained(process, 1, nodes[values[nodes] < -above], values + nudge, values, -8)
            if len(raised):
                self.restless = int(loops.on_cycles(process, raised)[0])
                return None
            if not neutral:
                followed = process.keeping(self.choice[nodes])
                if len(self._sustained(followed, -1, nodes[values[nodes] > below], values - nudge, values, -8)):
                    return None
                # A set could still be moved by less than the nudge.
                below, above = below + nudge * (values > 0).any(), above + nudge * (values < 0).any()
        low = np.where(np.abs(values) > INFINITE, np.copysign(math.inf, values), values)
        high = low.copy()
        low[nodes] -= below
        high[nodes] += above
        return low, high, self.choice
