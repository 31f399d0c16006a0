"""Entropic risk: the certainty equivalent of an exponential utility."""

import math
from dataclasses import dataclass

import numpy as np

from riskmdp.errors import number
from riskmdp.measures.base import Measure
from riskmdp.runtime.jit import inlined


@inlined
def tilt(values: np.ndarray, probabilities: np.ndarray, aversion: float, weights: np.ndarray) -> tuple[float, float]:
    """Fill `weights` with the tilted probabilities. Returns the extreme value x, and `log E[exp(-a (value - x))]`."""
    extreme = values[0]
    for i in range(len(values)):
        extreme = values[i] if (values[i] < extreme) == (aversion > 0) else extreme
    total = less_one = 0.0
    for i in range(len(values)):
        exponent = -aversion * (values[i] - extreme)
        # Each of exp and expm1 keeps the digits that the other would lose.
        if exponent > -0.5:
            change = math.expm1(exponent) if exponent else 0.0
            weights[i] = probabilities[i] * (1 + change)
        else:
            growth = math.exp(exponent)
            weights[i], change = probabilities[i] * growth, growth - 1
        total, less_one = total + weights[i], less_one + probabilities[i] * change
    for i in range(len(values)):
        weights[i] /= total
    return extreme, math.log1p(less_one) if total > 0.5 else math.log(total)


@dataclass(frozen=True)
class Entropic(Measure):
    """`-log E[exp(-aversion * reward)] / aversion`. An aversion of 0 is the mean, and one below 0 seeks risk."""

    aversion: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "aversion", number("aversion", self.aversion, -1e150, 1e150))

    @property
    def averse(self) -> bool:
        return self.aversion >= 0

    @property
    def neutral(self) -> bool:
        return self.aversion == 0

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        aversion = parameters[0] if abs(parameters[0]) > 1e-200 else 1e-200
        extreme, log_total = tilt(values, probabilities, aversion, weights)
        return extreme - log_total / aversion
