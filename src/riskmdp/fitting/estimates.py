"""One participant's estimates and intervals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmdp.fitting import profiles
from riskmdp.fitting.models import Model, Subject
from riskmdp.fitting.search import EQUAL, Prior, Search

_FLAT_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit that failed has an `error`, and NaN for each number."""

    point: np.ndarray
    log_likelihood: float
    ends: np.ndarray
    """By parameter, side and field of `profiles.End`."""
    flat: bool = False
    """Whether tails well apart fit equally well."""
    error: str = ""


def estimate(
    model: Model, subject: Subject, starts: np.ndarray, confidence: float | None, prior: Prior | None
) -> Estimate:
    """With no `confidence` there are no intervals."""
    size = len(model.space.names)
    ends = np.full((size, 2, 2), np.nan)
    try:
        if not subject.choices:
            raise ValueError("There is no choice to fit: every response was missed or forced.")
        search = Search(model, subject.data, prior)
        search.run(starts)
        if confidence is not None:
            ends = profiles.intervals(search, confidence)
        if not math.isfinite(search.best.value):
            raise ValueError("The likelihood is not finite. Narrow the bounds.")
    # The other participants' fits are worth keeping. Not every error, as Numba can turn Ctrl-C into another kind.
    except (ArithmeticError, LookupError, MemoryError, RuntimeError, ValueError) as error:
        return Estimate(np.full(size, np.nan), np.nan, ends, error=str(error) or type(error).__name__)
    tails = model.space.natural(search.above(search.best.value - EQUAL)[0])[:, model.space.names.index("tail")]
    return Estimate(
        model.space.natural(search.best.point), search.best.value, ends, tails.max() > _FLAT_RATIO * tails.min()
    )


def row(model: Model, subject: Subject, found: Estimate, intervals: bool) -> dict[str, Any]:
    space, size = model.space, int(model.space.free.sum())
    cells: dict[str, Any] = {**subject.key, "model": model.name}
    if "tail" in model.absent:
        cells["tail"] = found.point[space.names.index("tail")]
    for name in model.shown:
        axis = space.names.index(name)
        if space.free[axis] or space.bounds[0, axis] != 0 or name != "stickiness":
            cells[name] = found.point[axis]
        if space.free[axis] and intervals:
            cells[f"{name}_low"], cells[f"{name}_high"] = found.ends[axis, :, 0]
    cells |= {
        "log_likelihood": found.log_likelihood,
        "aic": 2 * size - 2 * found.log_likelihood,
        "bic": size * math.log(subject.choices or 1) - 2 * found.log_likelihood,
        "parameters": size,
        "choices": subject.choices,
        "missed": subject.missed,
    }
    if space.free[axis := space.names.index("tail")]:
        (low, high), tail = space.bounds[:, axis], found.point[axis]
        cells["tail_at_bound"] = bool(min(tail - low, high - tail) <= 1e-4 * (high - low))
        if intervals:
            cells["tail_identified"] = bool(np.ptp(found.ends[axis, :, 0]) <= (high - low) / 2 and not found.flat)
    return cells | {"error": found.error}
