"""Trying a user's own measure for the properties that the bounds rest on."""

import numpy as np
from numba.core.errors import NumbaError

from riskmdp.errors import InputError
from riskmdp.measures.base import Measure

_TRIALS = 60


def check(measure: Measure) -> None:
    name, random = type(measure).__name__, np.random.default_rng(0)
    try:
        measure.pointer  # noqa: B018
    except (NumbaError, TypeError) as error:
        raise InputError(
            f"Numba cannot compile {name}.formula(values, probabilities, parameters, weights). Make it a static method "
            f"that uses loops, math and NumPy. {error}"
        ) from None
    for trial in range(_TRIALS):
        size, scale = 2 + trial % 4, 10.0 ** (trial % 3 - 1)
        values, chances = random.normal(0, scale, size), random.dirichlet(np.ones(size))
        value, weights = measure.apply(values, chances)
        better, slack = values + scale * (np.arange(size) == trial % size), 1e-7 * scale
        faults = {
            "give 0 when every outcome is 0": abs(measure.apply(0 * values, chances)[0]) <= slack,
            "rise by c when every outcome does": abs(measure.apply(values + scale, chances)[0] - value - scale)
            <= slack,
            "never fall when an outcome rises": measure.apply(better, chances)[0] >= value - slack,
            "fill weights with chances that add up to 1": weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6,
            "not exceed the mean if it is averse": not measure.averse or value <= values @ chances + slack,
        }
        for fault in (fault for fault, holds in faults.items() if not holds):
            raise InputError(
                f"{name} must {fault}, or no bound could be proved. It fails on outcomes {values.round(3).tolist()} "
                f"with probabilities {chances.round(3).tolist()}."
            )
