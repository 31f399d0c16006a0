"""Damped Newton ascent within bounds, for the parameters in which a likelihood is smooth.

A cohort needs millions of these steps, so they run inside the likelihood's own kernel:

    begin(climber, start)
    while advance(climber, limits, log_likelihood(climber.trial, climber.slope, climber.bend)): ...
    value = finish(climber, end)

The likelihood adds its gradient to `slope`, and the lower triangle of its negative Hessian (or an estimate) to `bend`.
"""

from typing import NamedTuple

import numpy as np

from riskmdp.runtime.jit import inlined, kernel

_VALUE, _DAMPING, _STEPS, _PROMISED = range(4)
_MOST_STEPS = 200
_LEAST_DAMPING = 1e-7


class Limits(NamedTuple):
    """Points lie from `low` to `high`, with `wall @ point <= 1`. A normal prior has precision 0 if there is none."""

    low: np.ndarray
    high: np.ndarray
    wall: np.ndarray
    centre: np.ndarray
    precision: np.ndarray
    tolerance: float
    """The least gain that is worth a step."""
    floor: float
    """A climb that is plainly going to end below this is given up."""


class Climber(NamedTuple):
    trial: np.ndarray
    slope: np.ndarray
    bend: np.ndarray
    point: np.ndarray
    """The best so far."""
    gradient: np.ndarray
    curvature: np.ndarray
    state: np.ndarray
    damped: np.ndarray
    factor: np.ndarray
    move: np.ndarray
    free: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Climber":
        trial, slope, point, gradient, move, free = np.zeros((6, size))
        bend, curvature, damped, factor = np.zeros((4, size, size))
        return cls(trial, slope, bend, point, gradient, curvature, np.zeros(4), damped, factor, move, free)


@kernel
def _clear(climber: Climber) -> None:
    for i in range(len(climber.point)):
        climber.slope[i] = 0.0
        for j in range(i + 1):
            climber.bend[i, j] = 0.0


@kernel
def begin(climber: Climber, start: np.ndarray) -> None:
    for i in range(len(climber.point)):
        climber.trial[i] = start[i]
    climber.state[_DAMPING], climber.state[_STEPS] = 1e-3, 0
    _clear(climber)


@kernel
def finish(climber: Climber, end: np.ndarray) -> float:
    for i in range(len(climber.point)):
        end[i] = climber.point[i]
    return climber.state[_VALUE]


@inlined
def _pull(climber: Climber, i: int) -> float:
    """The damped quadratic's slope at the trial point. While a step is chosen, `slope` is that at `point`."""
    pull = climber.slope[i]
    for j in range(len(climber.point)):
        pull -= climber.damped[i, j] * (climber.trial[j] - climber.point[j])
    return pull


@kernel
def _newton_move(climber: Climber) -> bool:
    """The move of the free parameters to the quadratic's top, by Cholesky's method; False if it has no top."""
    factor, move, free, size = climber.factor, climber.move, climber.free, len(climber.point)
    for i in range(size):
        for j in range(i + 1):
            rest = climber.damped[i, j] if free[i] and free[j] else 1.0 * (i == j)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i == j and not rest > 0:
                return False
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
        move[i] = _pull(climber, i) if free[i] else 0.0
        for k in range(i):
            move[i] -= factor[i, k] * move[k]
        move[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            move[i] -= factor[k, i] * move[k]
        move[i] /= factor[i, i]
    return True


@kernel
def _move_until_blocked(climber: Climber, limits: Limits, walled: bool) -> int:
    """What blocked the move: a parameter's bound, the wall (the number of parameters) or nothing (-1)."""
    trial, move, size = climber.trial, climber.move, len(climber.point)
    share, blocker, room, approach = 1.0, -1, 1.0, 0.0
    for i in range(size):
        room -= limits.wall[i] * trial[i]
        approach += limits.wall[i] * move[i]
        reach = ((limits.high[i] if move[i] > 0 else limits.low[i]) - trial[i]) / move[i]
        if move[i] != 0 and reach < share:
            share, blocker = reach, i
    if not walled and approach > 0 and room < share * approach:
        share, blocker = max(room / approach, 0.0), size
    for i in range(size):
        trial[i] = min(max(trial[i] + share * move[i], limits.low[i]), limits.high[i])
    if 0 <= blocker < size:
        trial[blocker] = limits.high[blocker] if move[blocker] > 0 else limits.low[blocker]
    return blocker


@kernel
def _propose(climber: Climber, limits: Limits) -> bool:
    """Put the trial at the damped quadratic's top within the limits, by the active-set method."""
    trial, damped, free, size = climber.trial, climber.damped, climber.free, len(climber.point)
    stiffness, walled = 0.0, False
    for i in range(size):
        trial[i], free[i] = climber.point[i], limits.low[i] < climber.point[i] < limits.high[i]
        climber.slope[i] = climber.gradient[i]
        for j in range(size):
            damped[i, j] = climber.curvature[i, j]
        if limits.low[i] < limits.high[i]:
            scale = abs(damped[i, i]) + 1 / (limits.high[i] - limits.low[i]) ** 2
            damped[i, i] += climber.state[_DAMPING] * scale
            stiffness += 1e8 * abs(damped[i, i]) * limits.wall[i] ** 2
    for _ in range(4 * size):
        if not _newton_move(climber):
            return False
        blocker = _move_until_blocked(climber, limits, walled)
        if blocker == size:  # a stiff spring holds the trial at the wall
            walled, reached = True, 0.0
            for i in range(size):
                reached += limits.wall[i] * (trial[i] - climber.point[i])
            for i in range(size):
                climber.slope[i] += stiffness * limits.wall[i] * reached
                for j in range(size):
                    damped[i, j] += stiffness * limits.wall[i] * limits.wall[j]
        elif blocker >= 0:
            free[blocker] = False
        else:
            for i in range(size):
                pull = _pull(climber, i)
                if not free[i] and (trial[i] < limits.high[i] if pull > 0 else pull < 0 and trial[i] > limits.low[i]):
                    blocker = i
            if blocker < 0:
                break
            free[blocker] = True
    return True


@kernel
def advance(climber: Climber, limits: Limits, value: float) -> bool:
    """Take in the trial's value and choose the next trial; False once no step promises to gain the tolerance."""
    state, trial, point, size = climber.state, climber.trial, climber.point, len(climber.point)
    for i in range(size):
        value -= 0.5 * limits.precision[i] * (trial[i] - limits.centre[i]) ** 2
    if state[_STEPS] == 0 or value > state[_VALUE]:
        if state[_STEPS] > 0:
            kept = (value - state[_VALUE]) / state[_PROMISED]
            state[_DAMPING] = max(state[_DAMPING] * (0.2 if kept > 0.6 else 1 if kept > 0.25 else 3), _LEAST_DAMPING)
        state[_VALUE] = value
        for i in range(size):
            point[i] = trial[i]
            climber.gradient[i] = climber.slope[i] - limits.precision[i] * (trial[i] - limits.centre[i])
            for j in range(size):
                climber.curvature[i, j] = climber.bend[max(i, j), min(i, j)] + limits.precision[i] * (i == j)
    else:
        state[_DAMPING] = max(8 * state[_DAMPING], 0.02)
    state[_STEPS] += 1
    while not _propose(climber, limits):
        state[_DAMPING] = max(4 * state[_DAMPING], 0.05)
        if state[_DAMPING] > 1e30:
            return False
    promised = 0.0
    for i in range(size):
        promised += climber.gradient[i] * (trial[i] - point[i])
        for j in range(size):
            promised -= 0.5 * climber.curvature[i, j] * (trial[i] - point[i]) * (trial[j] - point[j])
    state[_PROMISED] = promised
    _clear(climber)
    hopeful = state[_VALUE] + 4 * promised >= limits.floor
    return hopeful and promised > limits.tolerance and state[_STEPS] < _MOST_STEPS
