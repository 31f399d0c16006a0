"""The objective and each constraint as an expected payoff of a total, which makes them linear in the policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmdp.errors import InputError
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.measures.oce import OCE
from riskmdp.measures.var import TIE, VaR
from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained.constraints import LIMITABLE, Constraint

# Totals and levels that differ by this share count as equal.
NOISE = 1e-11
_HUGE = 1e250


class Term(NamedTuple):
    """`factor * (t + utility(total - t))`, at whichever threshold t from `low` to `high` is best for each total."""

    factor: float
    low: float
    high: float


Terms = tuple[Term, ...]


def at(threshold: float) -> Terms:
    return (Term(1.0, threshold, threshold),)


@dataclass(frozen=True, eq=False)
class Criterion:
    """`measure(total) >= limit`, which holds just when the payoff's mean is at least 0 (at some threshold)."""

    measure: Measure
    limit: float
    gains: np.ndarray
    """The signal of each outcome, times `sign`."""
    signal: str
    sign: float

    @classmethod
    def of(cls, measure: Measure, limit: float, gains: np.ndarray, signal: str, sign: float) -> "Criterion":
        if isinstance(measure, CVaR | MeanCVaR) and measure.tail == 0 and not measure.neutral:
            if getattr(measure, "weight", 1) < 1:
                raise InputError(f"{measure!r} cannot be used with constraints. Give it a tail above 0.")
            measure = VaR(0)
        return cls(measure, limit, gains, signal, sign)

    @property
    def linear(self) -> bool:
        """Whether the total so far does not matter."""
        return self.measure.neutral

    @property
    def has_threshold(self) -> bool:
        return isinstance(self.measure, CVaR | MeanCVaR | OCE) and not self.linear

    @property
    def grain(self) -> float:
        """The size against which an error is judged: a typical gain, or the limit if that is smaller and not 0."""
        return min(self.typical, abs(self.limit) or math.inf)

    @property
    def kinked(self) -> bool:
        """Whether the payoff is a straight line on either side of its threshold."""
        return isinstance(self.measure, CVaR | MeanCVaR)

    @property
    def aversion(self) -> float:
        return self.measure.aversion if isinstance(self.measure, Entropic) else 0.0

    @cached_property
    def typical(self) -> float:
        paid = np.abs(self.gains[:: 1 + len(self.gains) // 10_007])
        paid = np.sort(paid[paid > 0])
        return float(paid[(len(paid) - 1) // 2]) if len(paid) else float(np.abs(self.gains).max()) or 1.0

    @property
    def scale(self) -> float:
        """A usual size of the payoff."""
        return 1.0 if isinstance(self.measure, VaR) else self.typical / (1 + abs(self.aversion) * self.typical)

    def smooth(self, cell: float) -> bool:
        """Whether the payoff can be interpolated between totals a cell apart."""
        return not isinstance(self.measure, VaR) and abs(self.aversion) * cell <= 1

    def payoff(self, totals: np.ndarray, terms: Terms, enclosing: bool = False) -> np.ndarray:
        """With `enclosing`, the totals are evenly spaced, and lines between the payoffs never pass below the truth."""
        if isinstance(self.measure, VaR):
            short = totals < self.limit - NOISE * (abs(self.limit) or min(self.typical, 1e-2 * self._least_gain))
            return self.measure.tail - short * (1.0 if self.measure.tail else _HUGE)
        payoff = np.zeros(len(totals))
        for factor, low, high in terms if self.has_threshold else at(self.limit):
            threshold = np.minimum(np.maximum(totals, low), high)
            worth = threshold - self.limit + np.maximum(self._utility(totals - threshold), -_HUGE)
            if enclosing and factor > 0 and len(totals) > 2:
                worth += np.pad(np.maximum(-np.diff(worth, 2), 0), 1, "edge") / 2
            payoff += factor * worth
        return payoff

    def noise(self, size: float) -> float:
        """How far rounding may have moved a mean payoff, given the mean of its absolute value."""
        # An entropic payoff is bounded on one side by 1 / aversion, which the noise must not drown.
        reach = 0.0 if isinstance(self.measure, VaR) else 1e6 / abs(self.aversion) if self.aversion else math.inf
        return NOISE * (size + min(abs(self.limit), reach))

    @property
    def forgiven(self) -> float:
        """The share of its noise by which a mean payoff may be below 0. A quantile jumps unless that is a tie."""
        return TIE / NOISE / 10 if isinstance(self.measure, VaR) else 1.0

    def threshold(self, totals: np.ndarray, chances: np.ndarray) -> float:
        """The best threshold for a distribution over rising totals."""
        if isinstance(self.measure, CVaR | MeanCVaR):
            return float(totals[min(int(np.searchsorted(np.cumsum(chances), self.measure.tail)), len(totals) - 1)])
        from scipy.optimize import minimize_scalar

        totals, chances = totals[chances > 0], chances[chances > 0]
        width = totals[-1] - totals[0]

        def loss(share: float) -> float:
            threshold = totals[0] + share * width
            return -threshold - chances @ np.maximum(self._utility(totals - threshold), -1e100)

        share = minimize_scalar(loss, bounds=(0, 1), method="bounded", options={"xatol": 1e-12}).x
        # With a kink in the utility, the best threshold is often one of the totals.
        nearest = totals[np.argmin(np.abs(totals - totals[0] - share * width))]
        return float(
            nearest if not width or loss((nearest - totals[0]) / width) <= loss(share) else totals[0] + share * width
        )

    def level(self, totals: np.ndarray, chances: np.ndarray) -> float:
        totals, chances = totals[chances > 0], chances[chances > 0]
        if isinstance(self.measure, OCE):  # spares compiling the user's utility
            return self.limit + float(chances @ self.payoff(totals, at(self.threshold(totals, chances))))
        return self.measure.apply(totals, chances / chances.sum())[0]

    def ceiling(self, payoff: float, totals: np.ndarray) -> float:
        """The highest level that goes with a mean payoff of at most `payoff`."""
        if isinstance(self.measure, VaR):
            short = totals[self.payoff(totals, ()) < 0]
            return float(short.max(initial=-np.inf)) if payoff < 0 else math.inf
        if not (aversion := self.aversion):
            return self.limit + payoff
        change = -aversion * payoff
        if change < -1 + 1e-9:
            return math.inf if aversion > 0 else self.limit + math.log(1e-9) / -aversion
        return self.limit - math.log1p(change) / aversion

    @cached_property
    def _least_gain(self) -> float:
        return float(np.abs(self.gains[self.gains != 0]).min(initial=self.typical))

    def _utility(self, gains: np.ndarray) -> np.ndarray:
        measure = self.measure
        if isinstance(measure, OCE):
            return measure.utilities(gains)
        if isinstance(measure, CVaR | MeanCVaR):
            weight = getattr(measure, "weight", 1.0)
            return weight / max(measure.tail, 1e-140) * np.minimum(gains, 0) + (1 - weight) * gains
        if abs(self.aversion) < 1e-140:
            return gains
        most = math.log(_HUGE * min(abs(self.aversion), 1))
        return np.expm1(np.minimum(-self.aversion * gains, most)) / -self.aversion


def criteria_for(mdp: MDP, objective: Any, constraints: Sequence[Constraint]) -> list[Criterion]:
    """The objective, then the constraints."""
    if not isinstance(objective, LIMITABLE):
        raise InputError(
            f"With constraints, the objective may be Mean(), Entropic, CVaR, VaR, MeanCVaR or OCE; not {objective!r}."
        )
    return [
        Criterion.of(objective, 0.0, mdp.process.graph.reward, mdp.pays, mdp.sign),
        *(
            Criterion.of(each.measure, each.sign * each.limit, each.gains(mdp), each.signal(mdp), each.sign)
            for each in constraints
        ),
    ]
