"""Value at risk."""

from dataclasses import dataclass

import numpy as np

from riskmdp.errors import InputError
from riskmdp.measures.tails import TailMeasure, tail_edge

# A probability within this share of the tail counts as equal to it, so that 0.1 + 0.2 is a tail of 0.3.
TIE = 5e-14


@dataclass(frozen=True)
class VaR(TailMeasure):
    """The upper quantile: the largest t with `P(reward < t) <= tail`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tail == 1:
            raise InputError("VaR's tail must be below 1, where it would be infinite. Use 0.05 for the worst 5%.")

    @property
    def averse(self) -> bool:
        return self.tail == 0

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        tie = max(TIE, len(values) * 2.0**-53)  # a long sum rounds more
        edge, _, equal = tail_edge(values, probabilities, parameters[0] * (1 + tie))
        for i in range(len(values)):
            weights[i] = probabilities[i] / equal if values[i] == edge else 0.0
        return edge
