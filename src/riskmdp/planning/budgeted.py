"""Any objective of a policy that keeps a budget: the estimate says where to take bounds, until they are close."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from riskmdp.errors import InputError, TooLarge
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.evar import EVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.measures.nested import Nested, Objective
from riskmdp.measures.oce import OCE
from riskmdp.measures.var import TIE, VaR
from riskmdp.planning import concave, losses
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.chain import Chain
from riskmdp.planning.curves import Curve
from riskmdp.planning.following import ABOVE, BELOW, Following
from riskmdp.runtime import progress

Bounds = tuple[float, float]

_ROUNDS = 6
_HINGES = dict.fromkeys((BELOW, ABOVE), losses.HINGE)


class Budgeted:
    def __init__(
        self, chain: Chain, tolerance: Tolerance, openings: Sequence[float] = (), mean_only: bool = False
    ) -> None:
        self.run = Following(chain, tolerance.allowed(0, 0) / (4 if mean_only else 300), openings, mean_only)
        self.tolerance = tolerance

    def means(self) -> np.ndarray:
        """Rows of lower and upper bounds on the mean, with a column for each opening budget."""
        few = self.run.histories.finished and not self.run.histories.merged
        return self._nested(Mean(), self.tolerance.times(1e-6 if few else 1))

    def nested(self, measure: Measure) -> Bounds:
        if measure.neutral and not self.run.histories.merged and self.run.histories.finished:
            return self._exactly(measure)
        self._refuse_if_endless(Nested(measure), measure.neutral)
        low, high = self._nested(measure, self.tolerance)[:, 0]
        return low, high

    def whole(self, measure: Measure, optimum: Callable[[Tolerance], float]) -> Bounds:
        """`optimum` gives an upper bound on every policy's value, to a tolerance."""
        self._refuse_if_endless(measure, isinstance(measure, CVaR) and measure.tail >= 1e-6)
        histories = self.run.histories
        if not histories.merged and not (histories.faint and isinstance(measure, Entropic | EVaR | OCE)):
            return self._exactly(measure)
        if isinstance(measure, Entropic):
            low, high = self._nested(measure, self.tolerance, fading=True)[:, 0]
            return low, high
        found = -math.inf, math.inf
        with suppress(TooLarge):
            for low, high in self._attempts(measure, optimum):
                found = max(found[0], low), min(found[1], high)
                if self.tolerance.met(*found):
                    break
        return found

    def distribution(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Outcomes, probabilities, and a bound on the error in the shortfall below any threshold."""
        run = self.run
        error = math.inf if run.histories.merged else self._unfollowed
        with suppress(TooLarge):
            for allowed, width in self._rounds(Mean()) if run.histories.merged else ():
                estimate = Curve.of(run.histories.outcomes, run.histories.probabilities)
                at = concave.spread_out(estimate, run.least, run.most, allowed)
                below, above = np.array([run.loss(_HINGES, threshold, 2 * width) for threshold in _reported(at)]).T
                upper, lower = concave.shortfall_enclosure(at, above, np.maximum(below, 0), run.least, run.most)
                at = np.concatenate([upper.knot, lower.knot, estimate.knot])
                error = max((upper(at) - estimate(at)).max(), (estimate(at) - lower(at)).max())
                if self.tolerance.met(mean := self._estimate(Mean()), mean + error):
                    break
        return run.histories.outcomes, run.histories.probabilities, float(error)

    @property
    def _unfollowed(self) -> float:
        run = self.run
        return run.rounding + (0.0 if run.histories.finished else run.cut_off * max(map(abs, run.rest.values())))

    def _estimate(self, measure: Measure) -> float:
        return measure.apply(self.run.histories.outcomes, self.run.histories.probabilities)[0]

    def _exactly(self, measure: Measure) -> Bounds:
        value = self._estimate(measure)
        return value - self._unfollowed, value + self._unfollowed

    def _refuse_if_endless(self, objective: Objective, bounded: bool) -> None:
        """Episodes too rare to follow can still decide a measure that weighs them without limit."""
        if self.run.process.undiscounted and not self.run.histories.finished and not bounded:
            raise InputError(
                f"{objective!r} is not supported for a policy with a budget whose undiscounted episodes have no "
                f"greatest length. Give the model a horizon."
            )

    def _rounds(self, measure: Measure) -> Iterator[tuple[float, float]]:
        """The gap to aim at and the width of each bound, ever smaller, with an ever closer estimate."""
        for attempt in range(_ROUNDS):
            value = self._estimate(measure)
            allowed = self.tolerance.allowed(value, value) / 1.3**attempt
            yield allowed, allowed / 5 / 1.5**attempt
            self.run.look_closer()

    def _nested(self, measure: Measure, tolerance: Tolerance, fading: bool = False) -> np.ndarray:
        found = np.tile([[-math.inf], [math.inf]], len(self.run.openings))
        scale = self._estimate(measure)
        width = 0.7 * tolerance.allowed(scale, scale)
        with suppress(TooLarge):
            for _ in range(_ROUNDS):
                found = self.run.nested(measure, width, fading)
                if (excess := ((found[1] - found[0]) / tolerance.allowed(*found)).max()) <= 1:
                    break
                width *= max(0.6 / excess, 0.02)
        return found

    def _attempts(self, measure: Measure, optimum: Callable[[Tolerance], float]) -> Iterator[Bounds]:
        run = self.run
        if isinstance(measure, VaR):
            yield from self._quantile(measure)
            return
        for attempt, (allowed, width) in enumerate(self._rounds(measure)):
            estimate, bounds = self._formula(measure, allowed)
            opening, (low, high) = run.openings[0], (run.least, run.most)
            if isinstance(measure, EVaR):
                price = -math.log(measure.tail)
                low, high = allowed / 20 / price, (self._estimate(Mean()) - run.least + allowed) / price
            elif attempt == 1 or (not attempt and self._estimate(measure) - estimate(opening) < allowed / 10):
                # If the policy was made for this objective, its own budget is the one threshold needed.
                yield bounds(opening, width / 2)[0], optimum(self.tolerance.times(0.7))
            extent = (0.0, 2 * high, math.inf) if isinstance(measure, EVaR) else (low, high, 1.0)
            at, leeway = concave.around_the_peak(estimate, low, high, allowed)
            below, above = np.array([bounds(x, width * more) for x, more in zip(_reported(at), leeway, strict=True)]).T
            yield (
                below.max(),
                concave.ceiling(at, below, above, *extent),
            )

    def _formula(self, measure: Measure, allowed: float) -> tuple[Callable, Callable]:
        """The measure is the peak of a concave function: its estimate at a point, and its bounds there to a width."""
        run = self.run
        outcomes, chances = run.histories.outcomes, run.histories.probabilities
        if isinstance(measure, EVaR):
            price = -math.log(measure.tail)
            return (
                lambda z: self._estimate(Entropic(1 / z)) - price * z,
                lambda z, width: run.nested(Entropic(1 / z), width, fading=True)[:, 0] - price * z,
            )
        if isinstance(measure, OCE):
            ended = losses.of_utility(measure, run.least - run.most, run.most - run.least, allowed / 30, run.size)
            return (
                lambda t: t + measure.utilities(outcomes - t) @ chances,
                lambda t, width: t - run.loss({side: ended[side] for side in (ABOVE, BELOW)}, t, width / 2),
            )
        assert isinstance(measure, CVaR | MeanCVaR)
        tail, weight, curve = measure.tail, getattr(measure, "weight", 1.0), Curve.of(outcomes, chances)
        mean = np.zeros(2) if weight == 1 else self._nested(Mean(), Tolerance(allowed / 4 / (1 - weight), 0, 0))[:, 0]
        return (
            lambda t: weight * (t - curve(t) / tail) + (1 - weight) * (outcomes @ chances),
            lambda t, width: weight * (t - run.loss(_HINGES, t, width, tail)[::-1] / tail) + (1 - weight) * mean,
        )

    def _quantile(self, measure: VaR) -> Iterator[Bounds]:
        """A threshold is a lower bound if the chance of falling short is surely within the tail, and upper if not."""
        run, tail = self.run, measure.tail * (1 + TIE)
        low, high, steps = run.least, run.most, dict.fromkeys((BELOW, ABOVE), losses.STEP)
        for attempt, (allowed, _) in enumerate(self._rounds(measure)):
            guess, opening = self._estimate(measure), run.openings[0]
            spread = math.sqrt(np.cov(run.histories.outcomes, aweights=run.histories.probabilities, ddof=0))
            width = min(allowed / (spread + allowed), 0.1) / 3**attempt
            probes = [opening - allowed / 10, guess - 0.45 * allowed, guess + 0.45 * allowed, opening + 0.8 * allowed]
            for probe in [*probes, *[None] * (2 * attempt)]:
                if low < (threshold := (low + high) / 2 if probe is None else probe) < high:
                    least, most = run.loss(steps, threshold, width, measure.tail)
                    low, high = threshold if most <= tail else low, threshold if least > tail else high
                    yield low, high


def _reported(points: np.ndarray) -> Iterator[float]:
    for done, point in enumerate(points):
        progress.report("Proving the bounds", done / len(points))
        yield point
