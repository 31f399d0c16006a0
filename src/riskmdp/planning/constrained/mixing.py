"""The small linear program that mixes plans."""

from typing import NamedTuple

import numpy as np

# A plan whose payoff is this many times the usual is as good as forbidden. Capping it there keeps prices sane.
_CAP = 1e8


class Mix(NamedTuple):
    weights: np.ndarray
    value: float
    """Minus infinity if the constraints cannot be met; the weights then come nearest, and the first price is 0."""
    prices: np.ndarray
    held: float
    """The Lagrangian that a new plan must exceed to be of use."""
    noise: float
    """How far rounding may have moved that."""

    @property
    def feasible(self) -> bool:
        return self.value > -np.inf


def mix(scores: np.ndarray, noise: np.ndarray, scales: np.ndarray, forgiven: np.ndarray) -> Mix:
    """The best mixture for the first row of scores, with each other row at least 0. Plans are columns.

    A row may fall short by the share `forgiven` of its noise.
    """
    slack, blur = scores[1:], noise[1:]
    lenient = slack + forgiven[1:, None] * blur
    cautious = np.where(lenient >= 0, np.maximum(slack - blur, 0), slack - blur)
    if not len(slack):
        weights, prices = 1.0 * (np.arange(scores.shape[1]) == np.argmax(scores[0])), np.ones(1)
    else:
        weights, prices = _under_any_one(scores[0], cautious, scales) or _under_several(
            scores[0], cautious, lenient, scales
        )
    for row, (each, scale) in enumerate(zip(cautious, scales[1:], strict=True), 1):
        # A trace of a plan with so much to spare meets the limit for nothing.
        if prices[0] and each[weights > 0].max() > _CAP * _usual(each, scale):
            prices[row] = 0
    value = float(scores[0] @ weights) if prices[0] else -np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        held = max(float(np.nanmax(prices @ scores)), value)
    return Mix(weights, value, prices, held, float(prices @ (noise @ weights)))


def _usual(slack: np.ndarray, scale: float) -> float:
    most, least = slack.max(), slack.min()
    if most > 0:
        return float(min(most, -least) if least < 0 else most)
    return float(min(-slack[slack < 0].max(initial=-scale), scale))


def _under_any_one(worth: np.ndarray, slack: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The answer if one constraint decides it, which spares the solver."""
    for row, (own, scale) in enumerate(zip(slack, scales[1:], strict=True)):
        weights, pair = _under_one(worth, own, scale)
        if not pair[0] or (np.delete(slack, row, axis=0) @ weights >= 0).all():
            prices = np.zeros(len(scales))
            prices[[0, row + 1]] = pair
            return weights, prices
    return None


def _under_one(worth: np.ndarray, slack: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """At most two plans are mixed, so try every pair."""
    weights, safe = np.zeros(len(worth)), np.flatnonzero(slack >= 0)
    if not len(safe):
        weights[np.argmax(slack)] = 1
        return weights, np.array([0.0, 1.0])
    tempting = np.flatnonzero(worth > worth[safe].max())
    if not len(tempting):
        weights[safe[np.argmax(worth[safe])]] = 1
        return weights, np.array([1.0, 0.0])
    cap = _CAP * _usual(slack, scale)
    spare, short = np.minimum(slack[safe, None], cap), -slack[tempting]
    gain = worth[tempting] - worth[safe, None]
    share = spare / (spare + np.minimum(short, cap))
    one, other = np.unravel_index(np.argmax(worth[safe, None] + share * gain), gain.shape)
    if short[other] < cap and share[one, other] > 0:
        weights[tempting[other]] = share[one, other]
    weights[safe[one]] = short[other] / (spare[one, 0] + short[other]) if weights.any() else 1
    return weights, np.array([1.0, (gain[one] / (spare[one] + np.minimum(short, cap))).max()])


def _under_several(
    worth: np.ndarray, cautious: np.ndarray, lenient: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    usual = np.array([_usual(row, scale) for row, scale in zip(cautious, scales[1:], strict=True)])[:, None]
    spread = np.sort(worth.max() - worth)
    unit = max(min(spread[len(spread) // 2], 1e3 * scales[0]), 1e-3 * scales[0])
    loss = np.minimum(worth.max() - worth, 1e3 * _CAP * unit) / unit
    # Limits that leave no room, such as a floor equal to a ceiling, can be met only within rounding.
    for slack in (cautious, lenient):
        rows = np.clip(slack, -_CAP * usual, _CAP * usual) / usual
        margin, allowed = np.zeros(len(rows)), (rows > -_CAP * 0.99).all(axis=0)
        for _ in range(4):
            if (solved := _program(loss, rows, margin)) is None:
                break
            weights = np.where(allowed, solved[0], 0)
            if weights.any() and (lenient @ weights >= -1e-14 * (np.abs(lenient) @ weights)).all():
                return weights / weights.sum(), np.append(1.0, solved[1] * unit / usual[:, 0])
            margin = 10 * margin + 2e-10 * (~weights.any() | (lenient @ weights < 0))
        if solved is None and not margin.any() and (nearest := _nearest(rows))[2] < -1e-7:
            break
    else:
        nearest = _nearest(rows)
    # The noise of even a trace of a forbidden plan would drown the proof that the limits cannot be met.
    weights = nearest[0] * allowed if nearest[0] @ allowed else nearest[0]
    return weights / weights.sum(), np.append(0.0, nearest[1] / usual[:, 0])


def _nearest(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The mixture whose worst row is best, the rows' prices, and that worst row."""
    plans = rows.shape[1]
    lifted = np.column_stack([rows, np.ones(len(rows))])
    solved = _program(np.append(np.zeros(plans), 1), lifted, np.zeros(len(rows)), plans)
    if solved is None:
        weights = np.eye(plans)[np.argmax(rows.min(axis=0))]
        return weights, 1.0 * (rows @ weights < 0), float((rows @ weights).min())
    return solved[0][:plans], solved[1], -float(solved[0][plans])


def _program(
    loss: np.ndarray, rows: np.ndarray, floors: np.ndarray, plans: int | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The least loss with rows at least their floors, where the first `plans` weights add up to 1; and the prices."""
    from scipy.optimize import linprog

    sums = np.arange(len(loss))[None] < (plans or len(loss))
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}
    found = linprog(loss, -rows, -floors, sums, [1], method="highs-ds", options=options)
    return (np.maximum(found.x, 0), np.maximum(-found.ineqlin.marginals, 0)) if found.success else None
