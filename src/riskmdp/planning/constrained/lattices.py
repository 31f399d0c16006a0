"""Spacings of which a signal's values are whole multiples."""

import math
from fractions import Fraction

import numpy as np

_MOST_CELLS = 1e7


def spacing(values: np.ndarray) -> float | None:
    """The largest spacing that divides every value, if the largest value is at most ten million of it."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 1.0
    smallest, largest, parts = float(sizes.min()), float(sizes.max()), 1
    while largest * parts <= _MOST_CELLS * smallest:
        ratios = sizes / smallest * parts
        off = ratios[np.abs(ratios - np.rint(ratios)) > 1e-14 * ratios]
        if not len(off):
            return smallest / parts
        ratio = Fraction(off.min()).limit_denominator(100_000)
        if ratio.denominator == 1 or not math.isclose(ratio, off.min(), rel_tol=1e-14):
            break
        parts *= ratio.denominator
    return None


def quantum(values: np.ndarray) -> float:
    """A spacing that keeps 13 digits of every value. In whole multiples of it, a sum is the same in any order."""
    sizes = np.abs(values[values != 0])
    smallest = max(sizes.min(), 1e-180 * sizes.max(), 1e-280) if len(sizes) else 1.0
    return 2.0 ** (math.floor(math.log2(smallest)) - 43)
