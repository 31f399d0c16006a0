"""Entropic value at risk."""

import math
from dataclasses import dataclass

import numpy as np

from riskmdp.measures.entropic import tilt
from riskmdp.measures.tails import TailMeasure


@dataclass(frozen=True)
class EVaR(TailMeasure):
    """The greatest `Entropic(a) + log(tail) / a` over a > 0 (Ahmadi-Javid 2012). It never exceeds CVaR."""

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        worst, best, at_worst, mean = values[0], values[0], 0.0, 0.0
        for i in range(len(values)):
            worst, best, mean = min(worst, values[i]), max(best, values[i]), mean + probabilities[i] * values[i]
        for i in range(len(values)):
            weights[i] = probabilities[i] if values[i] == worst or parameters[0] == 1 else 0.0
            at_worst += weights[i]
        if at_worst >= parameters[0] or parameters[0] == 1 or worst == best:
            for i in range(len(values)):
                weights[i] /= at_worst
            return mean if parameters[0] == 1 else worst

        # At the best a, the tilted probabilities diverge from the true ones by -log(tail). Newton's method in log(a).
        wanted, spread = -math.log(parameters[0]), best - worst
        low, high, exponent, value = -100.0, 600.0, math.log(1 + wanted), worst
        for _ in range(100):
            aversion = min(math.exp(exponent) / spread, 1e300)
            log_total = tilt(values, probabilities, aversion, weights)[1]
            value = max(value, worst - (log_total + wanted) / aversion)
            first = second = 0.0
            for i in range(len(values)):
                scaled = min(aversion * (values[i] - worst), 1e100)
                first, second = first + weights[i] * scaled, second + weights[i] * scaled * scaled
            divergence = max(-first - log_total, 1e-300)
            low, high = (exponent, high) if divergence < wanted else (low, exponent)
            step = math.log(wanted / divergence) * divergence / max(second - first * first, 1e-300)
            if abs(step) < 1e-9 or high - low < 1e-9:
                break
            step = min(max(step, -8.0), 8.0)
            exponent = exponent + step if low < exponent + step < high else (low + high) / 2
        return value
