"""Kernels for the learner of Gagne & Dayan, "Two steps to risk sensitivity" (2021).

Beliefs have a row for each option: the two of the first stage, then the four of the second. Beside its mean and
spread, a row carries their derivatives, so that one pass gives the likelihood's gradient too.
"""

import math
from typing import NamedTuple

import numpy as np

from riskmdp.fitting import ascent
from riskmdp.fitting.twostep.mixture import density, mixture_cvar, normal_quantile
from riskmdp.runtime.jit import inlined, kernel

TAIL, RATE, DIFFUSION, SECOND, PLANNED, CACHED, STICKY = range(7)
MEAN, VARIANCE, SPREAD, _MEAN_BY_RATE, _VARIANCE_BY_RATE, _VARIANCE_BY_DIFFUSION = range(6)
LONG_RUN_VARIANCE = 0.1
_FIRST_MEAN, _FIRST_VARIANCE = 0.5, 0.01


class Trials(NamedTuple):
    first: np.ndarray
    """0 or 1."""
    second: np.ndarray
    """0 or 1 in the state that the first option commonly leads to; 2 or 3 in the other."""
    reward: np.ndarray


class Mind(NamedTuple):
    """A learner's parameters, and room to work."""

    common: float
    point: np.ndarray
    beliefs: np.ndarray
    normal: np.ndarray
    """The tail's normal quantile, a standard normal's CVaR, and that CVaR's slope in the tail."""
    slope: np.ndarray
    """The gradient of the latest log odds."""

    @classmethod
    def of(cls, common: float, point: np.ndarray) -> "Mind":
        return cls(common, point, np.empty((6, 6)), np.empty(3), np.empty(7))


@inlined
def _short_of_one(tail: float) -> float:
    """Slopes in the tail are infinite at 1, so there they are taken just below it."""
    return tail if tail < 1 else 0.999


@kernel
def _reset(mind: Mind) -> None:
    for option in range(6):
        for field in range(6):
            mind.beliefs[option, field] = 0.0
        mind.beliefs[option, MEAN], mind.beliefs[option, VARIANCE] = _FIRST_MEAN, _FIRST_VARIANCE
        mind.beliefs[option, SPREAD] = math.sqrt(_FIRST_VARIANCE)
    tail = _short_of_one(mind.point[TAIL])
    z = normal_quantile(tail)
    cvar = -density(z) / tail
    mind.normal[0], mind.normal[1], mind.normal[2] = z, cvar if mind.point[TAIL] < 1 else 0.0, (z - cvar) / tail


@inlined
def _worth(mind: Mind, option: int) -> float:
    return mind.beliefs[option, MEAN] + mind.normal[1] * mind.beliefs[option, SPREAD]


@inlined
def _pass_back(mind: Mind, option: int, by_mean: float, by_spread: float) -> None:
    beliefs = mind.beliefs
    by_variance = by_spread / (2 * beliefs[option, SPREAD])
    mind.slope[RATE] += by_mean * beliefs[option, _MEAN_BY_RATE] + by_variance * beliefs[option, _VARIANCE_BY_RATE]
    mind.slope[DIFFUSION] += by_variance * beliefs[option, _VARIANCE_BY_DIFFUSION]


@kernel
def _pair_odds(mind: Mind, option: int, weight: int) -> float:
    """The weighted lead in CVaR of an option over the next one. This begins a new `slope`."""
    for i in range(7):
        mind.slope[i] = 0.0
    scale, lead = mind.point[weight], _worth(mind, option) - _worth(mind, option + 1)
    _pass_back(mind, option, scale, scale * mind.normal[1])
    _pass_back(mind, option + 1, -scale, -scale * mind.normal[1])
    mind.slope[TAIL] = scale * mind.normal[2] * (mind.beliefs[option, SPREAD] - mind.beliefs[option + 1, SPREAD])
    mind.slope[weight] = lead
    return scale * lead


@kernel
def _first_odds(mind: Mind, previous: int, tail_moves: bool) -> float:
    """The log odds of the first stage's option 0."""
    odds, beliefs, tail = _pair_odds(mind, 0, CACHED), mind.beliefs, mind.point[TAIL]
    a, b = 2 + (_worth(mind, 3) > _worth(mind, 2)), 4 + (_worth(mind, 5) > _worth(mind, 4))
    for sign in (1.0, -1.0):
        weight = mind.common if sign > 0 else 1 - mind.common
        if tail < 1 or tail_moves:
            value, by_mean, by_spread, by_other_spread, by_tail = mixture_cvar(
                weight,
                beliefs[a, MEAN],
                beliefs[a, SPREAD],
                beliefs[b, MEAN],
                beliefs[b, SPREAD],
                _short_of_one(tail),
                mind.normal[0],
            )
            mind.slope[TAIL] += sign * mind.point[PLANNED] * by_tail
        if tail == 1:
            value = weight * beliefs[a, MEAN] + (1 - weight) * beliefs[b, MEAN]
            by_mean, by_spread, by_other_spread = weight, 0.0, 0.0
        scale = sign * mind.point[PLANNED]
        _pass_back(mind, a, scale * by_mean, scale * by_spread)
        _pass_back(mind, b, scale * (1 - by_mean), scale * by_other_spread)
        mind.slope[PLANNED] += sign * value
    mind.slope[STICKY] = 0.0 if previous < 0 else 1.0 - 2 * previous
    return odds + mind.point[PLANNED] * mind.slope[PLANNED] + mind.point[STICKY] * mind.slope[STICKY]


@kernel
def _learn(mind: Mind, first: int, second: int, reward: float) -> None:
    beliefs, rate, diffusion = mind.beliefs, mind.point[RATE], mind.point[DIFFUSION]
    for option in range(6):
        chosen = option in (first, 2 + second)
        surprise, variance = (reward if chosen else _FIRST_MEAN) - beliefs[option, MEAN], beliefs[option, VARIANCE]
        kept = 1 - diffusion / LONG_RUN_VARIANCE - rate * chosen
        beliefs[option, MEAN] += rate * surprise
        beliefs[option, VARIANCE] = kept * variance + diffusion
        beliefs[option, SPREAD] = math.sqrt(beliefs[option, VARIANCE])
        beliefs[option, _MEAN_BY_RATE] = (1 - rate) * beliefs[option, _MEAN_BY_RATE] + surprise
        beliefs[option, _VARIANCE_BY_RATE] = kept * beliefs[option, _VARIANCE_BY_RATE] - variance * chosen
        beliefs[option, _VARIANCE_BY_DIFFUSION] *= kept
        beliefs[option, _VARIANCE_BY_DIFFUSION] += 1 - variance / LONG_RUN_VARIANCE


@inlined
def _logistic(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))


@kernel
def _score(mind: Mind, odds: float, choice: int, climber: ascent.Climber) -> float:
    """A choice's log likelihood. Its gradient and Fisher information are added to the climber's."""
    sign = 1.0 - 2 * choice
    ratio = math.exp(-abs(odds))
    lesser = ratio / (1 + ratio)
    miss, information = sign * (lesser if sign * odds > 0 else 1 - lesser), lesser * (1 - lesser)
    for i in range(7):
        climber.slope[i] += miss * mind.slope[i]
        for j in range(i + 1):
            climber.bend[i, j] += information * mind.slope[i] * mind.slope[j]
    return min(sign * odds, 0.0) - math.log(1 + ratio)


@kernel
def climb(
    trials: Trials, mind: Mind, points: np.ndarray, limits: ascent.Limits, climber: ascent.Climber, values: np.ndarray
) -> None:
    """`mind.point` must be `climber.trial`."""
    tail_moves = limits.low[TAIL] < limits.high[TAIL]
    for start in range(len(points)):
        ascent.begin(climber, points[start])
        going = True
        while going:
            _reset(mind)
            total, previous = 0.0, -1
            for trial in range(len(trials.first)):
                first, second = trials.first[trial], trials.second[trial]
                total += _score(mind, _first_odds(mind, previous, tail_moves), first, climber)
                total += _score(mind, _pair_odds(mind, 2 + second - second % 2, SECOND), second % 2, climber)
                _learn(mind, first, second, trials.reward[trial])
                previous = first
            going = ascent.advance(climber, limits, total)
        values[start] = ascent.finish(climber, points[start])


@kernel
def explain(trials: Trials, mind: Mind, table: np.ndarray) -> None:
    """A row per trial: both choices' probabilities, the first stage's two leads, and the second choice's beliefs."""
    _reset(mind)
    for trial in range(len(trials.first)):
        first, second, row = trials.first[trial], trials.second[trial], table[trial]
        sign = 1.0 - 2 * first
        row[0] = _logistic(sign * _first_odds(mind, trials.first[trial - 1] if trial else -1, False))
        row[2], row[3] = sign * mind.slope[PLANNED], sign * mind.slope[CACHED]
        row[1] = _logistic((1.0 - 2 * (second % 2)) * _pair_odds(mind, 2 + second - second % 2, SECOND))
        row[4], row[5] = mind.beliefs[2 + second, MEAN], mind.beliefs[2 + second, VARIANCE]
        row[6], row[7] = _worth(mind, 2 + second), trials.reward[trial] - row[4]
        _learn(mind, first, second, trials.reward[trial])


@kernel
def play(trials: Trials, mind: Mind, payoffs: np.ndarray, draws: np.ndarray) -> None:
    """Fill in the trials, given each one's four chances of reward and four uniform draws."""
    _reset(mind)
    first = -1
    for trial in range(len(trials.first)):
        first = int(draws[trial, 0] >= _logistic(_first_odds(mind, first, False)))
        state = first if draws[trial, 1] < mind.common else 1 - first
        second = 2 * state + int(draws[trial, 2] >= _logistic(_pair_odds(mind, 2 + 2 * state, SECOND)))
        reward = 1.0 if draws[trial, 3] < payoffs[trial, second] else 0.0
        trials.first[trial], trials.second[trial], trials.reward[trial] = first, second, reward
        _learn(mind, first, second, reward)
