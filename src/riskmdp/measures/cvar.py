"""Conditional value at risk."""

from dataclasses import dataclass

import numpy as np

from riskmdp.measures.tails import TailMeasure, tail_mean


@dataclass(frozen=True)
class CVaR(TailMeasure):
    """The mean of the worst share `tail` of outcomes: 1 is the mean, and 0 the worst case.

    As an objective it applies to the whole return. `Nested(CVaR(tail))` applies it at every step.
    """

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        return tail_mean(values, probabilities, parameters[0], weights)
