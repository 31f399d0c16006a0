"""The thresholds of CVaR and OCE, and payoffs that stand for a whole range of them."""

from typing import NamedTuple

import numpy as np

from riskmdp.measures.cvar import CVaR
from riskmdp.planning.constrained.columns import Model
from riskmdp.planning.constrained.criteria import NOISE, Criterion, Term, Terms, at


class Span(NamedTuple):
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def loose(self) -> Terms:
        """A payoff no lower than at any of these thresholds. Its excess is of the order of the span."""
        return (Term(1.0, *self),)

    @property
    def chords(self) -> list[Terms]:
        """Payoffs, one of whose means is no lower than at any threshold; the excess goes as the span squared.

        The mean payoff is concave in the threshold, so it lies below the extension of each half's chord.
        """
        if self.low == self.high:
            return [at(self.low)]
        return [(Term(2.0, self.middle, self.middle), Term(-1.0, end, end)) for end in self]


class Thresholds:
    """Those that need to be searched for one criterion: only 0, if it has none or is not in use."""

    def __init__(self, model: Model, index: int, criterion: Criterion, in_use: bool, limited: bool) -> None:
        self.criterion, self.played, self.totals = criterion, model.totals(index), model.totals(index, bounding=True)
        self.kinked, self.between = criterion.kinked, model.between(index)
        self.listed = self.kinked and not self.between
        """Whether the best threshold is sure to be one of the totals."""
        self.whole = Span(0.0, 0.0)
        if in_use and criterion.has_threshold:
            low, high = model.focus(index)
            first, last = np.searchsorted(self.totals, low, "right") - 1, np.searchsorted(self.totals, high)
            if limited and isinstance(criterion.measure, CVaR):  # which is never above its threshold
                least = np.searchsorted(self.totals, criterion.limit - NOISE * abs(criterion.limit)) - self.between
                first = min(max(first, least), last)
            self.whole = Span(*self.totals[np.clip([first, last], 0, len(self.totals) - 1)].tolist())

    def near(self, threshold: float) -> Terms:
        """The payoff at a threshold close by that is worth trying."""
        threshold = min(max(threshold, self.whole.low), self.whole.high)
        if self.kinked and self.whole.low < self.whole.high:
            threshold = float(self.played[np.argmin(np.abs(self.played - threshold))])
        return at(threshold)

    def best_for(self, chances: np.ndarray) -> Terms:
        fixed = self.whole.low == self.whole.high
        return self.near(self.whole.low if fixed else self.criterion.threshold(self.played, chances))

    def divisible(self, span: Span) -> bool:
        if span.low == span.high or self.listed:
            return span.low < span.high
        if self.between:
            return bool(span.high - span.low > (self.totals[1] - self.totals[0]) / 4)
        return span.high - span.low > NOISE * max(abs(span.low), abs(span.high), self.criterion.scale)

    def halves(self, span: Span) -> tuple[Span, Span]:
        left = right = span.middle
        if self.listed:
            split = int(np.searchsorted(self.totals, span).sum()) // 2
            left, right = self.totals[split : split + 2].tolist()
        return Span(span.low, left), Span(right, span.high)
