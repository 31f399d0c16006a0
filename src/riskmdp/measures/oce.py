"""Optimised certainty equivalents of a user's own utility."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from riskmdp.errors import InputError
from riskmdp.measures.base import Measure

_GOLDEN = (math.sqrt(5) - 1) / 2
_PROBES = np.concatenate([-np.geomspace(64, 1e-3, 32), [0], np.geomspace(1e-3, 64, 32)])


def _formula(utility: Callable[[float], float]) -> Callable[..., float]:
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        def worth(threshold: float) -> float:
            total = threshold
            for i in range(len(values)):
                total += probabilities[i] * utility(values[i] - threshold)
            return total

        def slope(value: float, threshold: float, smallest: float, side: float) -> float:
            step = side * (1e-7 * (abs(value - threshold) + smallest) + 1e-10 * abs(threshold) + 1e-290)
            return max((utility(value - threshold + 2 * step) - utility(value - threshold + step)) / step, 0.0)

        # The worth is concave, and greatest between the extreme values: a golden-section search.
        low, high = values.min(), values.max()
        left, right, smallest = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low), high - low
        for value in values:
            smallest = min(smallest, abs(value)) if value else smallest
        at_ends, at_left, at_right = max(worth(low), worth(high)), worth(left), worth(right)
        for _ in range(2000):
            if not low < left < right < high or high - low < 1e-16 * smallest:
                break
            if at_left >= at_right:
                high, right, at_right = right, left, at_left
                left = high - _GOLDEN * (high - low)
                at_left = worth(left)
            else:
                low, left, at_left = left, right, at_right
                right = low + _GOLDEN * (high - low)
                at_right = worth(right)
        # The weights are the utility's slopes. At a kink, they take the share of each side that adds up to 1.
        gentle = steep = 0.0
        for i in range(len(values)):
            gentle += probabilities[i] * slope(values[i], left, smallest, 1.0)
            steep += probabilities[i] * slope(values[i], left, smallest, -1.0)
        share = min(max((1 - gentle) / (steep - gentle), 0.0), 1.0) if steep > gentle else 0.0
        total = gentle + share * (steep - gentle)
        for i in range(len(values)):
            mixed = (1 - share) * slope(values[i], left, smallest, 1.0) + share * slope(values[i], left, smallest, -1.0)
            weights[i] = probabilities[i] * (mixed / total if 0 < total < np.inf else 1.0)
        return max(at_ends, at_left, at_right)

    return formula


@dataclass(frozen=True)
class OCE(Measure):
    """The greatest `t + E[utility(reward - t)]` over t (Ben-Tal & Teboulle 2007).

    `utility` maps a float to a float. It is concave and rising, is 0 at 0, and has 1 among its slopes there.
    """

    utility: Callable[[float], float]

    def __post_init__(self) -> None:
        if not callable(self.utility):
            raise InputError(f"OCE takes a function, such as lambda x: min(x, 2 * x), not {self.utility!r}.")
        self.check(_PROBES)

    def check(self, points: np.ndarray) -> None:
        """Refuse a utility that, at these rising points, is not what it should be."""
        if abs(at_zero := self.utilities(np.zeros(1))[0]) > 1e-12:
            raise InputError(f"The utility must be 0 at 0, and it is {at_zero:g}. Subtract that.")
        heights = self.utilities(points)
        for x in points[np.isnan(heights)][:1]:
            raise InputError(f"The utility is not a number at {x:g}. Define it for every gain and loss.")
        points, heights = points[np.abs(heights) < 1e290], heights[np.abs(heights) < 1e290]
        slopes = np.diff(heights) / np.diff(points)
        noise = 1e-3 * np.abs(slopes) + 1e-9 * (np.abs(heights[1:]) + np.abs(points[1:]) + 1e-3) / np.diff(points)
        faults = {
            "be rising, and it falls": points[1:][slopes < -noise],
            "be concave, and it bends upward": points[1:-1][np.diff(slopes) > noise[1:] + noise[:-1]],
            "have 1 among its slopes at 0, and it passes x": points[heights > points + 1e-3 * np.abs(points) + 1e-12],
        }
        for fault, where in faults.items():
            if len(where):
                raise InputError(f"The utility must {fault} near x = {where[np.argmin(np.abs(where))]:.3g}.")

    def utilities(self, gains: np.ndarray) -> np.ndarray:
        """The utility of each entry of an array."""
        with np.errstate(all="ignore"):
            return np.vectorize(self._guarded, otypes=[float])(gains)

    def _guarded(self, gain: float) -> float:
        try:
            return float(self.utility(gain))
        except OverflowError:
            return -math.inf
        except (ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"The utility fails at {gain:g}: {error}. Define it for every float.") from error

    @property
    def averse(self) -> bool:
        return True

    @property
    def parameters(self) -> np.ndarray:
        return np.zeros(0)

    @cached_property
    def formula(self) -> Callable[..., float]:  # type: ignore[override]
        return _formula(self._compiled_utility())

    def _compiled_utility(self) -> Any:
        signature, guarded = "float64(float64)", self._guarded
        try:
            return numba.njit(signature, error_model="numpy")(getattr(self.utility, "py_func", self.utility))
        except (numba.core.errors.NumbaError, TypeError):  # any callable is allowed, at Python's speed

            def through_python(gain: float) -> float:
                with numba.objmode(height="float64"):
                    height = guarded(gain)
                return height

            return numba.njit(signature)(through_python)

    def __getstate__(self) -> dict[str, Any]:
        return {"utility": self.utility}

    def __repr__(self) -> str:
        return f"OCE({getattr(self.utility, '__name__', type(self.utility).__name__)})"
