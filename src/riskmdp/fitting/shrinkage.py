"""The group's distribution of each parameter, by empirical Bayes."""

import numpy as np
import scipy

from riskmdp.errors import InputError
from riskmdp.fitting.estimates import Estimate
from riskmdp.fitting.parameters import Space
from riskmdp.fitting.search import Prior

_FEWEST = 3


def check_size(participants: int) -> None:
    if participants < _FEWEST:
        raise InputError(
            f"Shrinkage needs at least {_FEWEST} participants with choices in each condition. Turn it off."
        )


def group_prior(space: Space, estimates: list[Estimate]) -> tuple[Prior, np.ndarray]:
    """The prior, and each parameter's mean and standard deviation under it, as two rows."""
    points = np.array([found.point for found in estimates if not found.error])
    check_size(len(points))
    ends = np.array([found.ends for found in estimates if not found.error])
    centre, precision, *moments = np.zeros((4, len(space.names)))
    for axis in np.flatnonzero(space.free):
        low, high = space.bounds[:, axis]
        unit = (np.c_[ends[:, axis, 0, 0], points[:, axis], ends[:, axis, 1, 0]] - low) / (high - low)
        middle, spread, mean, deviation = (high - low) * _normal(unit, ends[:, axis, :, 1])
        centre[axis], precision[axis] = low + middle, spread**-2
        moments[0][axis], moments[1][axis] = low + mean, deviation
    return Prior(centre, precision), np.array(moments)


def _normal(spans: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The normal, cut off at 0 and 1, with the best marginal likelihood: its centre, spread, mean and deviation.

    Each row of `spans` is an interval's low end, the estimate and the high end. A participant's profile is taken
    as half a normal on each side, through the ends at their `depths`.
    """
    landmarks = np.quantile(spans, np.linspace(0, 1, 200))
    edges = np.unique(np.r_[np.linspace(0, 1, 201), landmarks].clip(0, 1).round(9))
    at, log_width = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges))
    steepness = depths / np.maximum(np.diff(spans, axis=1), 1e-4)
    away = at - spans[:, 1:2]
    profile = -0.5 * (away * np.where(away < 0, steepness[:, :1], steepness[:, 1:])) ** 2
    profile = np.exp(profile - profile.max(axis=1, keepdims=True))

    def masses(shape: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(log_width - 0.5 * ((at - shape[0]) / np.exp(shape[1])) ** 2)

    def misfit(shape: np.ndarray) -> float:
        # The last term is a gamma(2) prior on the spread, which keeps it off 0 and the group from being one person.
        return -np.log(profile @ masses(shape) + 1e-300).sum() - shape[1]

    start = spans[:, 1].mean(), np.log(spans[:, 1].std() + 0.01)
    shape = scipy.optimize.minimize(misfit, start, method="L-BFGS-B", bounds=[(0, 1), (np.log(1e-4), np.log(3))]).x
    mean = masses(shape) @ at
    return np.array([shape[0], np.exp(shape[1]), mean, np.sqrt(masses(shape) @ (at - mean) ** 2)])
