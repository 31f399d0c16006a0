"""The expected value."""

from dataclasses import dataclass

import numpy as np

from riskmdp.measures.base import Measure


@dataclass(frozen=True)
class Mean(Measure):
    """The expected value: no regard for risk."""

    @property
    def averse(self) -> bool:
        return True

    @property
    def neutral(self) -> bool:
        return True

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        total = 0.0
        for i in range(len(values)):
            weights[i] = probabilities[i]
            total += probabilities[i] * values[i]
        return total
