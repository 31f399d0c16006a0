"""A blend of the mean and CVaR."""

from dataclasses import dataclass

import numpy as np

from riskmdp.errors import number
from riskmdp.measures.tails import TailMeasure, tail_mean


@dataclass(frozen=True)
class MeanCVaR(TailMeasure):
    """`weight * CVaR(tail) + (1 - weight) * mean`."""

    weight: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "weight", number("weight", self.weight, 0, 1, "It is the weight on CVaR."))

    @property
    def neutral(self) -> bool:
        return self.tail == 1 or self.weight == 0

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        weight = parameters[1]
        total = weight * tail_mean(values, probabilities, parameters[0], weights)
        for i in range(len(values)):
            total += (1 - weight) * probabilities[i] * values[i]
            weights[i] = weight * weights[i] + (1 - weight) * probabilities[i]
        return total
