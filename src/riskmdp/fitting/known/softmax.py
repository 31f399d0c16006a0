"""Kernels for choice: `(1 - lapse) * softmax(inverse_temperature * value + stickiness * repeats) + lapse / options`."""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from riskmdp.fitting import ascent
from riskmdp.runtime.jit import inlined, kernel

SHARPNESS, LAPSE, STICKINESS = range(3)
_TINY = 1e-100


class Choices(NamedTuple):
    """Choice i is among the scores from `first[i]` to `first[i + 1]`, and was made `times[i]` times."""

    first: np.ndarray
    chosen: np.ndarray
    repeated: np.ndarray
    """The score of the action chosen last time, or -1."""
    times: np.ndarray


@inlined
def _logit(scores: np.ndarray, option: int, repeated: int, sharpness: float, stickiness: float) -> float:
    return sharpness * scores[uint64(option)] + (stickiness if option == repeated else 0.0)


@kernel
def chances(scores: np.ndarray, begin: int, end: int, repeated: int, point: np.ndarray, chance: np.ndarray) -> None:
    """Fill in `chance[begin:end]`."""
    top, total = -np.inf, 0.0
    for option in range(begin, end):
        chance[option] = _logit(scores, option, repeated, point[SHARPNESS], point[STICKINESS])
        top = max(top, chance[option])
    for option in range(begin, end):
        chance[option] = math.exp(chance[option] - top)
        total += chance[option]
    for option in range(begin, end):
        chance[option] = (1 - point[LAPSE]) * chance[option] / total + point[LAPSE] / (end - begin)


@kernel
def all_chances(choices: Choices, scores: np.ndarray, point: np.ndarray, chance: np.ndarray) -> None:
    for i in range(len(choices.chosen)):
        chances(scores, choices.first[i], choices.first[i + 1], choices.repeated[i], point, chance)


@kernel
def _log_likelihood(choices: Choices, scores: np.ndarray, climber: ascent.Climber) -> float:
    sharpness, lapse, stickiness = climber.trial[SHARPNESS], climber.trial[LAPSE], climber.trial[STICKINESS]
    total, product = 0.0, 1.0
    by_sharp = by_lapse = by_stick = sharp_sharp = lapse_sharp = lapse_lapse = 0.0
    stick_sharp = stick_lapse = stick_stick = 0.0
    for i in range(len(choices.chosen)):
        begin, end, chosen, repeated = choices.first[i], choices.first[i + 1], choices.chosen[i], choices.repeated[i]
        top, own, times = -np.inf, scores[uint64(chosen)], choices.times[i]
        for option in range(begin, end):
            top = max(top, _logit(scores, option, repeated, sharpness, stickiness))
        mass = lead = square = again = lead_again = soft = 0.0
        for option in range(begin, end):
            behind, gap = _logit(scores, option, repeated, sharpness, stickiness) - top, own - scores[uint64(option)]
            weight = math.exp(behind) if behind < 0 else 1.0
            mass, lead, square = mass + weight, lead + weight * gap, square + weight * gap * gap
            soft = weight if option == chosen else soft
            again, lead_again = (weight, gap) if option == repeated else (again, lead_again)
        scale, even = 1 / mass, 1 / (end - begin)
        soft, lead, again = soft * scale, lead * scale, again * scale
        chance = (1 - lapse) * soft + lapse * even
        if chance < _TINY:  # only without lapses
            total += times * (_logit(scores, chosen, repeated, sharpness, stickiness) - top - math.log(mass))
            soft = chance = _TINY
        elif times > 1:
            total += times * math.log(chance)
        else:  # a logarithm costs more than all the rest
            product *= chance
            if product < _TINY:
                total, product = total + math.log(product), 1.0
        inverse, repeat = 1 / chance, (chosen == repeated) - again
        attentive, slip = (1 - lapse) * soft * inverse, (even - soft) * inverse
        share, doubt, cross = times * attentive, 1 - attentive, times * inverse * soft * even * inverse
        by_sharp, by_lapse, by_stick = by_sharp + share * lead, by_lapse + times * slip, by_stick + share * repeat
        sharp_sharp += share * (square * scale - lead * lead * (1 + doubt))
        stick_stick += share * (again * (1 - again) - doubt * repeat * repeat)
        stick_sharp += share * (again * (lead - lead_again) - doubt * lead * repeat)
        # At no lapses, one unlikely choice would bend so hard that Newton's method only crept away.
        lapse_lapse += times * slip * (slip if lapse > 0 else min(slip, 1e3))
        if lapse > 0:
            lapse_sharp, stick_lapse = lapse_sharp + cross * lead, stick_lapse + cross * repeat
    slope, bend = climber.slope, climber.bend
    slope[0], slope[1], slope[2] = by_sharp, by_lapse, by_stick
    bend[0, 0], bend[1, 0], bend[1, 1] = sharp_sharp, lapse_sharp, lapse_lapse
    bend[2, 0], bend[2, 1], bend[2, 2] = stick_sharp, stick_lapse, stick_stick
    return total + math.log(product)


@kernel
def climb(
    choices: Choices,
    scores: np.ndarray,
    points: np.ndarray,
    limits: ascent.Limits,
    climber: ascent.Climber,
    values: np.ndarray,
) -> None:
    """Each point begins with the three parameters of choice, and has its own row of scores."""
    for i in range(len(points)):
        ascent.begin(climber, points[i])
        while ascent.advance(climber, limits, _log_likelihood(choices, scores[i], climber)):
            pass
        values[i] = ascent.finish(climber, points[i])
