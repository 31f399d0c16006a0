"""Shortfall curves with a horizon: passes from the last step to the first, in ever narrower corridors."""

import math
from contextlib import suppress

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.planning import budget
from riskmdp.planning.accuracy import corridor_widths
from riskmdp.planning.budget import Enclosure, Shortfall
from riskmdp.planning.curves import sweep
from riskmdp.planning.influence import influence
from riskmdp.runtime import memory, progress


def run(shortfall: Shortfall, horizon: int) -> Enclosure:
    process, value = shortfall.process, shortfall.neutral.low
    memory.require(100 * horizon * process.size, f"Planning {horizon:,} steps", "Shorten the horizon.")
    widths = corridor_widths(np.array(list(influence(process, shortfall.tail, horizon))))
    if len(process.graph.reward) < budget.EXACT_EFFORT:
        with suppress(TooLarge):
            return _backward(shortfall, 0 * widths, shortfall.regret, budget.EXACT_EFFORT / 2)[0]

    aim = 0.7 * max(shortfall.tolerance.allowed(value, value), 1e-4 * process.typical_reward)
    spread = value - shortfall.safest.low if shortfall.slack and not shortfall.regret else math.inf
    regret = shortfall.regret or budget.THRIFT * shortfall.tail * aim / max(spread, aim)
    gaps, width = [math.inf], aim / process.duration
    found, total = _backward(shortfall, width * widths, regret)
    with suppress(TooLarge):  # the last pass still holds the truth
        while not shortfall.met(found) and (factor := shortfall.narrowing(found, gaps, total)) is not None:
            width, gaps = width * (factor if factor > 0.2 else 0.05), [*gaps, found.gap]
            regret = shortfall.thrift(found, regret if len(gaps) > 2 else math.inf)
            found, spent = _backward(shortfall, width * widths, regret)
            total += spent
    return found


def _backward(
    shortfall: Shortfall, widths: np.ndarray, regret: float, effort: float = math.inf
) -> tuple[Enclosure, int]:
    """One pass, and its work."""
    process, (upper, lower) = shortfall.process, shortfall.sides(regret)
    sides = [(upper, upper.task._replace(slack=shortfall.slack)), (lower, lower.task)]
    means, pieces, preference = np.zeros((3, process.size + 1)), [], np.zeros(0)
    for step in reversed(range(len(widths))):
        graph = process.at(step)
        if shortfall.slack or shortfall.regret:
            preference = shortfall.means.scores(means[0], step)
            means = shortfall.means.step_back(step, means, np.empty(process.size, np.int64))
        sweep(
            sides, graph, np.flatnonzero(np.diff(graph.first_row)).astype(np.uint32), widths[step], preference, effort
        )
        if shortfall.slack:
            pieces.append(upper.pieces())
        upper.step_back()
        lower.step_back()
        progress.report(budget.TASK, 1 - step / len(widths))
    return shortfall.judged(upper, lower, pieces[::-1]), upper.spent + lower.spent
