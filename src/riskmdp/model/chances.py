"""When probabilities count as adding up to 1."""

from collections.abc import Sequence

import numpy as np

from riskmdp.errors import InputError
from riskmdp.model import ragged

# Sums this close to 1 come from float32 or from six printed digits.
_STORAGE_ERROR = 2e-5


def normalised(probability: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each list scaled to add up to 1, and the lists that were too far off for rounding to explain."""
    sums = np.add.reduceat(probability, first[:-1])
    doubtful = np.flatnonzero(np.abs(sums - 1) > _STORAGE_ERROR)
    if len(doubtful):
        doubtful = doubtful[~_explained_by_rounding(probability, first, doubtful)]
    divisors = np.repeat(np.where(sums > 0, sums, 1), np.diff(first))
    return np.divide(probability, divisors, out=divisors), doubtful


def chances(given: Sequence[float] | np.ndarray, what: str) -> np.ndarray:
    """One list of probabilities, checked and scaled to add up to 1."""
    try:
        probability = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from None
    if probability.ndim != 1 or not len(probability) or not (np.isfinite(probability) & (probability >= 0)).all():
        raise InputError(f"{what} must be one or more numbers from 0 to 1.")
    scaled, wrong = normalised(probability, np.array([0, len(probability)]))
    if len(wrong):
        raise InputError(f"{what} add up to {probability.sum():.6g}. Make them add up to 1.")
    return scaled


def _explained_by_rounding(probability: np.ndarray, first: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether rounding each probability to the digits typed could have moved the sum so far from 1."""
    which, items = ragged.members(first, rows)
    typed = probability[items]
    sizes = np.bincount(which, typed > 0, len(rows))
    miss = np.abs(np.bincount(which, typed, len(rows)) - 1)

    def throughout(holds: np.ndarray) -> np.ndarray:
        return np.bincount(which, ~holds, len(rows)) == 0

    def has_digits(digits: int) -> np.ndarray:
        return throughout(np.isclose(typed, typed.round(digits), rtol=2e-7, atol=0))

    explained = np.zeros(len(rows), bool)
    for digits in (3, 4, 5, 6):
        explained |= has_digits(digits) & (miss < np.minimum(0.499 * sizes * 10.0**-digits, 0.0099))
    # Two digits cannot tell rounding from a slip, except in an even split such as 0.33 three times.
    even = throughout((typed == 0) | (typed == (1 / np.maximum(sizes, 1)).round(2)[which]))
    return explained | (even & (miss < 0.025))
