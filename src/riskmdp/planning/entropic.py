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
from riskmdp.planning.influence import short_cuts
from riskmdp.planning.plans import Plan, Rules, Unbounded
from riskmdp.runtime import progress

_MOST_ROUNDS = 20_000
# One pass gives values at aversions up to this many times apart from the one asked for, and at least this share apart.
_REACH, _SPACING = 8, 0.01


class Aversions:
    """Solves one process at any aversion, and remembers the values so that tails can share them."""

    def __init__(self, process: Process, tolerance: Tolerance) -> None:
        self.process, self.tolerance = process, tolerance
        self.known: dict[float, tuple[float, float]] = {}
        self.latest: nested.Values | None = None

    @cached_property
    def neutral(self) -> nested.Values:
        return nested.solve(self.process, Mean(), self.tolerance.times(0.01))

    @cached_property
    def fading(self) -> bool:
        """Whether to take many aversions from one long pass, rather than each from a short one."""
        process = self.process
        if process.horizon or not 0.5 <= process.discount < 1:
            return False
        return not short_cuts(process, self.neutral.choice, int(process.duration / 2))

    def entropic(self, aversion: float, tolerance: Tolerance) -> Plan:
        process, measure = self.process, Entropic(aversion)
        if process.discount == 1:
            self.latest = nested.solve(process, measure, tolerance, self.latest)
            return self.latest.plan(process.horizon)
        backups = Backups(process, measure)
        if process.horizon is not None:
            return nested.backward_induction(backups, process.horizon, fading=True).plan(process.horizon)
        steps, below, above = self._cut_off(aversion, tolerance)
        if short := self._cut_short(backups, steps, tolerance):
            return short
        found = nested.backward_induction(backups, steps, self.neutral.low_by_state, fading=True)
        rules = Rules(np.append(found.choice, self.neutral.choice), steps + 1)
        return Plan(found.low - below, found.high + above, found.low_by_state - below, rules)

    def _cut_short(self, backups: Backups, steps: int, tolerance: Tolerance) -> Plan | None:
        """Where episodes end soon: what follows lies between the best mean and the value if the aversion stayed."""
        if not (cuts := short_cuts(self.process, self.neutral.choice, steps)):
            return None
        steady = nested.solve(self.process, backups.measure, tolerance.times(0.1))
        least, most = (steady, self.neutral) if backups.measure.averse else (self.neutral, steady)
        for cut in cuts:
            found = nested.backward_induction(backups, cut, least.low_by_state, fading=True)
            above = nested.backward_induction(backups, cut, most.high_by_state, fading=True)
            if (above.high_by_state - found.low_by_state).max() <= tolerance.allowed(found.low, above.high) / 2:
                rules = Rules(np.append(found.choice, least.choice), cut + 1)
                return Plan(found.low, above.high, found.low_by_state, rules)
        return None

    def _cut_off(self, aversion: float, tolerance: Tolerance) -> tuple[int, float, float]:
        """When the aversion has faded so far that the best mean will do (Hoeffding), and the error below and above."""
        process, neutral, negligible = self.process, self.neutral, tolerance.allowed(0, 0) / 4
        spread, discount, steps = float(np.ptp(process.return_range)), process.discount, process.steps_until(negligible)
        if discount and spread:
            excess = math.log(8 * negligible / spread) - math.log(abs(aversion)) - math.log(spread)
            steps = max(min(steps, math.ceil(excess / math.log(discount) / 2)), 1)
        weight = discount**steps
        risk = weight * spread * min(abs(aversion) * weight * spread / 8, 1)
        doubt = weight * (neutral.high_by_state - neutral.low_by_state).max()
        return steps, risk * (aversion > 0), risk * (aversion < 0) + doubt

    def evar(self, tail: float) -> Plan:
        price, mean = -math.log(tail), self.neutral.high
        scale = max(abs(mean), self.process.typical_reward)
        if not self.known:
            self._learn(scale / price, 0.0, math.inf, self.tolerance.allowed(scale, scale))
        for _ in range(_MOST_ROUNDS):
            at = np.array(sorted(self.known))
            lows, highs = np.array([self.known[z] for z in at]).T
            best = int(np.argmax(lows - price * at))
            low = float(lows[best] - price * at[best])
            # Over the interval that ends at each z.
            ceilings = np.minimum.accumulate(np.append(highs, mean)[::-1])[::-1] - price * np.append(0, at)
            loosest = int(np.argmax(ceilings))
            high = float(ceilings[loosest])
            allowed = self.tolerance.allowed(low, high)
            progress.report_gap("Searching the aversions", scale, high - low, allowed)
            if high - low <= 0.95 * allowed:
                break
            if loosest == len(at):
                z = 4 * at[-1] if low == -math.inf else min(4 * at[-1], (mean - low) / price)
            elif loosest == 0:
                z = at[0] / 4
            else:
                z = (at[loosest - 1] + at[loosest]) / 2
            if z in self.known or not 1e-140 < z < 1e140:
                break
            still_open = np.concatenate([[at[0] / 4], at, at[-1:]])[1 + np.flatnonzero(ceilings > low + 0.95 * allowed)]
            self._learn(z, min(still_open[0], z), max(still_open[-1], z), allowed)
        found = self.entropic(1 / at[best], self._share(allowed))
        return replace(found, low=float(found.low - price * at[best]), high=high, by_state=None)

    def _share(self, allowed: float) -> Tolerance:
        return replace(self.tolerance, absolute=min(allowed, self.tolerance.allowed(0, 0) * 10) / 20)

    def _learn(self, z: float, least: float, most: float, allowed: float) -> None:
        """The value at z, and any from `least` to `most` that come with it."""
        tolerance = self._share(allowed)
        try:
            with progress.quiet():
                if self.fading:
                    self._learn_by_fading(z, max(least, z / _REACH), min(most, z * _REACH), tolerance)
                else:
                    found = self.entropic(1 / z, tolerance)
                    self.known[z] = found.low, found.high
        except Unbounded as endless:
            if endless.sign >= 0:
                raise
            self.known[z] = -math.inf, -math.inf

    def _learn_by_fading(self, z: float, least: float, most: float, tolerance: Tolerance) -> None:
        """With no horizon, the values at each step of a pass are those of the start at the aversion of that step."""
        discount = self.process.discount
        stride = math.ceil(math.log(1 - _SPACING) / math.log(discount))
        first, last = (int(math.log(z / end) / math.log(discount**stride)) for end in (least, most))
        ladder = [z / discount ** (stride * rung) for rung in range(last, first - 1, -1)]
        steps, below, above = self._cut_off(1 / ladder[0], tolerance)
        values = self.neutral.low_by_state
        for rung in ladder:
            found = nested.backward_induction(Backups(self.process, Entropic(1 / rung)), steps, values, fading=True)
            self.known[rung] = found.low - below, found.high + above
            values, steps = found.low_by_state, stride
            below, above = discount**stride * below, discount**stride * (above + (found.high_by_state - values).max())
