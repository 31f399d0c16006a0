"""Entropic risk and EVaR of the whole return (Hau, Petrik & Ghavamzadeh 2023).

Entropic risk is the nested recursion with the aversion discounted along with the rewards. EVaR is the
greatest `E(z) + z * log(tail)`, where E(z) is the best entropic value at aversion 1 / z. That need not be
concave, but E rises with z, which bounds it over any interval.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from riskmdp.measures.entropic import Entropic
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Process
from riskmdp.planning import nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.backups import Backups
from riskmdp.planning.plans import Plan, Rules, Unbounded
from riskmdp.runtime import progress

_MOST_AVERSIONS = 20_000


class Aversions:
    """Solves one process at any aversion, and remembers the values so that tails can share them."""

    def __init__(self, process: Process, tolerance: Tolerance) -> None:
        self.process, self.tolerance = process, tolerance
        self.known: dict[float, tuple[float, float]] = {}
        self.latest: nested.Values | None = None

    @cached_property
    def neutral(self) -> nested.Values:
        return nested.solve(self.process, Mean(), self.tolerance.times(0.01))

    def entropic(self, aversion: float, tolerance: Tolerance) -> Plan:
        process, measure = self.process, Entropic(aversion)
        if process.discount == 1:
            self.latest = nested.solve(process, measure, tolerance, self.latest)
            return self.latest.plan(process.horizon)
        backups = Backups(process, measure)
        if process.horizon is not None:
            return nested.backward_induction(backups, process.horizon, fading=True).plan(process.horizon)

        # After some step the aversion has faded so far that the best mean will do (Hoeffding's lemma).
        neutral, spread, discount = self.neutral, float(np.ptp(process.return_range)), process.discount
        negligible = tolerance.allowed(0, 0) / 4
        steps = process.steps_until(negligible)
        if discount and spread:
            faded = (math.log(8 * negligible / spread) - math.log(abs(aversion)) - math.log(spread)) / math.log(
                discount
            )
            steps = max(min(steps, math.ceil(faded / 2)), 1)
        weight = discount**steps
        risk = weight * spread * min(abs(aversion) * weight * spread / 8, 1)
        found = nested.backward_induction(backups, steps, neutral.low_by_state, fading=True)
        below, above = risk * (aversion > 0), risk * (aversion < 0)
        above += weight * (neutral.high_by_state - neutral.low_by_state).max()
        rules = Rules(np.append(found.choice, neutral.choice), steps + 1)
        return Plan(found.low - below, found.high + above, found.low_by_state - below, rules)

    def evar(self, tail: float) -> Plan:
        price, mean = -math.log(tail), self.neutral.high
        scale = max(abs(mean), self.process.typical_reward)
        if not self.known:
            self._learn(scale / price, self.tolerance.allowed(scale, scale))
        while True:
            at = np.array(sorted(self.known))
            lows, highs = np.array([self.known[z] for z in at]).T
            best = int(np.argmax(lows - price * at))
            low = float(lows[best] - price * at[best])
            ceilings = np.append(highs, mean) - price * np.append(0, at)  # over the interval that ends at each z
            loosest = int(np.argmax(ceilings))
            high = float(ceilings[loosest])
            allowed = self.tolerance.allowed(low, high)
            progress.report_gap("Searching the aversions", scale, high - low, allowed)
            if high - low <= 0.98 * allowed or len(at) > _MOST_AVERSIONS:
                break
            if loosest == len(at):
                z = 4 * at[-1] if low == -math.inf else min(4 * at[-1], (mean - low) / price)
            elif loosest == 0:
                z = at[0] / 4
            else:
                z = (at[loosest - 1] + at[loosest]) / 2
            if z in self.known or not 1e-140 < z < 1e140:
                break
            self._learn(z, allowed)
        found = self.entropic(1 / at[best], self._share(allowed))
        return replace(found, low=float(found.low - price * at[best]), high=high, by_state=None)

    def _share(self, allowed: float) -> Tolerance:
        return replace(self.tolerance, absolute=min(allowed, self.tolerance.allowed(0, 0) * 10) / 20)

    def _learn(self, z: float, allowed: float) -> None:
        try:
            with progress.quiet():
                found = self.entropic(1 / z, self._share(allowed))
            self.known[z] = found.low, found.high
        except Unbounded as endless:
            if endless.sign >= 0:
                raise
            self.known[z] = -math.inf, -math.inf
