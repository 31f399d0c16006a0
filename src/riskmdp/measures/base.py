"""What every measure has."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np

from riskmdp.errors import InputError
from riskmdp.measures import pointers
from riskmdp.model.chances import chances
from riskmdp.runtime.jit import allocating


def is_ours(thing: Any) -> bool:
    return thing.__module__.startswith("riskmdp.")


@lru_cache(256)
def _compiled(formula: Callable[..., float]) -> Any:
    # Numba cannot tell when a closure or a user's globals have changed, so those are not cached on disk.
    return allocating(formula, cached=is_ours(formula) and formula.__closure__ is None)


@lru_cache(256)
def _pointer(formula: Callable[..., float]) -> int:
    return pointers.address_of(_compiled(formula))


@dataclass(frozen=True)
class Measure:
    """A number that says how good a random reward is.

    A measure never falls when an outcome rises, and rises by c when all outcomes do; the bounds rest
    on both. To define one, make a frozen dataclass of this class with numbers as fields, and give it a `formula`.
    """

    @staticmethod
    def formula(values: np.ndarray, probabilities: np.ndarray, parameters: np.ndarray, weights: np.ndarray) -> float:
        """Return the measure, and fill `weights` with the distorted probabilities. Numba compiles this."""
        raise NotImplementedError

    @property
    def averse(self) -> bool:
        """Whether the measure never exceeds the mean, which lets planners pass over poor actions."""
        return False

    @property
    def neutral(self) -> bool:
        """Whether this is the mean."""
        return False

    @property
    def parameters(self) -> np.ndarray:
        return np.array([getattr(self, field.name) for field in fields(self)], float)

    @property
    def pointer(self) -> int:
        return _pointer(self.formula)

    def apply(self, values: np.ndarray, probabilities: np.ndarray) -> tuple[float, np.ndarray]:
        """The measure and its distorted probabilities, for arrays that are already checked."""
        weights = np.zeros(len(values))
        return _compiled(self.formula)(values, probabilities, self.parameters, weights), weights

    def __call__(self, outcomes: Any, probabilities: Any = None) -> float:
        """The measure of rewards with the given probabilities, equal by default."""
        values, probability = _checked(outcomes, probabilities)
        return self.apply(values[probability > 0], probability[probability > 0])[0]


def _checked(outcomes: Any, probabilities: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        values = np.array(outcomes, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The outcomes must be a list of numbers: {error}.") from None
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise InputError("The outcomes must be a flat list of one or more finite numbers.")
    if probabilities is None:
        return values, np.full(len(values), 1 / len(values))
    probability = chances(probabilities, "The probabilities")
    if len(probability) != len(values):
        raise InputError(f"There are {len(values)} outcomes and {len(probability)} probabilities. Give one each.")
    return values, probability
