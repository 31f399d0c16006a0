"""What the measures of a tail share."""

from dataclasses import dataclass

import numpy as np

from riskmdp.errors import number
from riskmdp.measures.base import Measure
from riskmdp.runtime.jit import inlined

_FEW = 6
# So little of a tail is left only by rounding, as when 1/6 and 1/3 fill a half. It is not passed to the next value.
_TRACE = 1e-15


@dataclass(frozen=True)
class TailMeasure(Measure):
    tail: float

    def __post_init__(self) -> None:
        hint = "It is the share of worst outcomes: 0.05 for the worst 5%."
        object.__setattr__(self, "tail", number("tail", self.tail, 0, 1, hint))

    @property
    def averse(self) -> bool:
        return True

    @property
    def neutral(self) -> bool:
        return self.tail == 1


@inlined
def _mass_around(values: np.ndarray, probabilities: np.ndarray, pivot: float) -> tuple[float, float]:
    below = equal = 0.0
    for i in range(len(values)):
        below += probabilities[i] if values[i] < pivot else 0.0
        equal += probabilities[i] if values[i] == pivot else 0.0
    return below, equal


@inlined
def tail_edge(values: np.ndarray, probabilities: np.ndarray, tail: float) -> tuple[float, float, float]:
    """The value at which the worst share `tail` ends, and the probability below and at it.

    This is quickselect that narrows a bracket and moves nothing, so it needs no memory.
    """
    size = len(values)
    floor, ceiling = -np.inf, np.inf
    pivot, below, equal = values[0], 0.0, 1.0
    position, seed = 0, 0
    while True:
        looked = 0
        while looked < size and not floor < values[position] < ceiling:
            position = position + 1 if position + 1 < size else 0
            looked += 1
        if looked == size:  # only rounding in the sums leads here, next to the edge
            return pivot, below, equal
        pivot = values[position]
        below, equal = _mass_around(values, probabilities, pivot)
        if below > 0 and below >= tail:
            ceiling = pivot
        elif below + equal < tail:
            floor = pivot
        else:
            return pivot, below, equal
        if size > 16:  # a scattered next pivot, or sorted input would take quadratic time
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            position = seed * size >> 31


@inlined
def _of_few(values: np.ndarray, probabilities: np.ndarray, size: int, tail: float, weights: np.ndarray) -> float:
    """Fill the tail from the worst value up. Equal values share what is left of it."""
    floor, left, total, inverse = -np.inf, 1.0, 0.0, 1 / tail
    for i in range(size):
        weights[i] = 0.0
    while left > 0:
        least, mass = np.inf, 0.0
        for i in range(size):
            least = min(least, values[i] if values[i] > floor else np.inf)
        if least == np.inf:
            break
        for i in range(size):
            mass += probabilities[i] if values[i] == least else 0.0
        share = left if mass * inverse > left - _TRACE else mass * inverse
        for i in range(size):
            weights[i] = probabilities[i] * (share / mass) if values[i] == least else weights[i]
        floor, left, total = least, left - share, total + share * least
    return total


@inlined
def tail_mean(values: np.ndarray, probabilities: np.ndarray, tail: float, weights: np.ndarray) -> float:
    """The mean of the worst share `tail`, whose probabilities are left in `weights`."""
    if len(values) == 4:  # as on a grid; with the size known, the compiler unrolls the loops
        return _of_few(values, probabilities, 4, tail, weights)
    if len(values) <= _FEW:
        return _of_few(values, probabilities, len(values), tail, weights)
    total = 0.0
    edge, below, equal = tail_edge(values, probabilities, tail * (1 - _TRACE))
    inside = 1 / tail if below > 0 else 0.0
    at_edge = max(1 - below * inside, 0.0) / equal
    for i in range(len(values)):
        weights[i] = probabilities[i] * (inside * (values[i] < edge) + at_edge * (values[i] == edge))
        total += weights[i] * values[i]
    return total if below > 0 else edge
