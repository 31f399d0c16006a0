"""VaR and OCE of the whole return, from the least expected loss `L(t) = min E[loss(t - return)]`.

With a loss of 1 for any shortfall, the best VaR is the last t at which L(t) is within the tail. With the
loss `-utility(-x)`, the best OCE is the greatest `t - L(t)`. Each round encloses L more tightly, over the
thresholds that the round before could not rule out.
"""

import math
from dataclasses import replace

import numpy as np

from riskmdp.errors import TooLarge
from riskmdp.measures.mean import Mean
from riskmdp.measures.oce import OCE
from riskmdp.measures.var import TIE, VaR
from riskmdp.model import ragged
from riskmdp.model.process import Process
from riskmdp.planning import afterstates, backward, losses, nested, profiles
from riskmdp.planning.accuracy import ROUNDING, Tolerance, corridor_widths
from riskmdp.planning.backups import Backups
from riskmdp.planning.influence import influence, short_cuts
from riskmdp.planning.plans import Plan, Rules
from riskmdp.runtime import progress

_ROUNDS = 24
# Pieces of work that are too few to be worth saving, and that any answer may take.
_SLIGHT_EFFORT, _MOST_EFFORT = 100_000, 20_000_000_000


def _out_of_reach(efforts: list[tuple[float, int]], allowed: float) -> bool:
    """From each round's gap and work: whether, going on as it has, the work would pass the limit."""
    (gap, work), (earlier_gap, earlier_work) = efforts[-1], efforts[max(len(efforts) - 3, 0)]
    if work < _MOST_EFFORT / 1000 or len(efforts) < 3 or gap <= allowed:
        return work > _MOST_EFFORT
    growth = math.log(work / (earlier_work + 1)) * math.log(gap / allowed)
    return work > _MOST_EFFORT or growth > math.log(_MOST_EFFORT / work) * math.log(earlier_gap / gap)


class Thresholds:
    def __init__(self, process: Process, measure: VaR | OCE, tolerance: Tolerance, with_policy: bool) -> None:
        self.process, self.measure, self.tolerance = process.pooled(), measure, tolerance
        self.with_policy = with_policy
        self.floor, self.ceiling = process.return_range
        self.means = Backups(self.process, Mean())
        self.neutral = nested.solve(self.process, Mean(), Tolerance(None, 1e-6, process.typical_reward))
        self.owner = ragged.owners(process.graph.first_row)
        self.halves = afterstates.halves(self.process)
        self.spent = 0

    def solve(self) -> Plan:
        process, mean = self.process, self.neutral.low
        pad = process.typical_reward
        self.bracket = self.floor - pad, self.ceiling + pad
        found, aim, width = None, max(abs(mean), pad) / 8, 0.1
        efforts: list[tuple[float, int]] = []
        finest = self.tolerance.allowed(mean, mean) / 30
        cuts = [] if process.horizon else short_cuts(process, self.neutral.choice, process.steps_until(finest))
        for _ in range(_ROUNDS):
            before, steps = self.spent, process.horizon or process.steps_until(max(aim / 20, 1e-14 * pad))
            try:
                latest = self._round(width, min([steps, *cuts]))
            except TooLarge:
                if found is None:
                    raise
                break
            high = min(latest.high, found.high if found else math.inf)
            found = replace(latest if found is None or latest.low >= found.low else found, high=high)
            gap, allowed = found.high - found.low, self.tolerance.allowed(found.low, found.high)
            cheap = process.horizon is not None and self.spent - before < _SLIGHT_EFFORT / 10
            if cuts and gap > allowed and efforts and gap > 0.6 * efforts[-1][0]:  # the cut is what keeps it open
                cuts = cuts[1:]
                continue
            efforts.append((gap, self.spent - before))
            if gap <= allowed * (1e-4 if cheap else 1) or _out_of_reach(efforts, allowed):
                break
            factor = 1e-3 if cheap else min(max(0.7 * allowed / gap, 0.005), 0.6)
            factor = max(factor, min(efforts[-1][1] / (_MOST_EFFORT / 400), 0.1))  # work can grow as 1 / width
            aim, width = min(aim, max(gap * factor, allowed * (1e-4 if cheap else 0.6))), width * factor
        assert found is not None
        return found

    def _round(self, width: float, steps: int) -> Plan:
        """`width` is a chance for VaR, and a share of the typical reward for OCE."""
        process, measure = self.process, self.measure
        spans = [span for span, _ in backward.spans(process, backward.ANY_BUDGET, *self.bracket, steps)]
        weight = 0.0 if process.horizon else process.discount**steps
        rest = {1.0: weight * self.floor, -1.0: weight * self.ceiling}
        if isinstance(measure, VaR):
            tail, scale, loss = measure.tail, math.inf, dict.fromkeys(rest, losses.STEP)
            widths = (
                width
                / math.sqrt(min(steps, process.duration))
                * corridor_widths(np.array(list(influence(process, tail, steps))))
            )
        else:
            low, high = min(span[0].min() for span in spans), max(span[1].max() for span in spans)
            scale = max(abs(self.neutral.low), process.typical_reward)
            width *= scale
            tail, loss = 1.0, losses.of_utility(measure, low - rest[-1], high - rest[1], width / 4, scale)
            widths = np.full((steps, process.size + 1), width / min(steps, 4 * process.duration))
        backup = profiles.Backup(0.0, 1.0, 1.0, True, np.zeros(0), 1.0, tail, isinstance(measure, VaR), scale)
        if isinstance(measure, VaR):
            backup = backup._replace(plateau=process.typical_reward / 4)
        upper, lower = (
            backward.Profiles(
                process, backup._replace(side=s), Mean().pointer, loss[s], losses.shifted(loss[s], rest[s])
            )
            for s in rest
        )

        means, layers = np.zeros((3, process.size + 1)), []
        choice = np.empty(process.size, np.int64) if process.horizon else self.neutral.choice
        menu = self._menu(self.neutral.low_by_state, 0)
        for step in reversed(range(steps)):
            if process.horizon:
                menu, means = self._menu(means[0], step), self.means.step_back(step, means, choice)
            whole = backward.Stage(process.at(step), process.discount**step, spans[step], widths[step], menu)
            backward.step_back([upper, lower], self._stages(whole))
            layers += [upper.choices(step, choice)] if self.with_policy else []
            progress.report("Closing the gap", 1 - step / steps)
        self.spent += upper.spent + lower.spent

        judge = self._quantile if isinstance(measure, VaR) else self._equivalent
        threshold, low, high, bracket = judge(upper.at_start(*self.bracket), lower.at_start(*self.bracket))
        # The best threshold is often exactly what is safe, so the budget is lower by more than rounding.
        trifle = 8 * ROUNDING * steps * (abs(threshold) + abs(low) + abs(self.neutral.low) + process.typical_reward)
        self.bracket = bracket[0] - 8 * trifle, bracket[1] + 8 * trifle
        if not process.horizon:
            layers.insert(0, (np.ones(process.size, np.int64), np.full(process.size, -np.inf), choice))
        rules = Rules.by_budget(layers[::-1], len(layers)) if self.with_policy else None
        return Plan(float(low - 2 * trifle), float(high + trifle), None, rules, (float(threshold - trifle),))

    def _stages(self, whole: backward.Stage) -> list[backward.Stage]:
        if self.halves is None:
            return [whole]
        (choosing, drawing), count = self.halves, len(self.halves.drawing.mean_reward)
        span, _ = backward.widened(choosing, backward.ANY_BUDGET, whole.shift, whole.span, count)
        widths = np.full(count, np.inf)
        np.minimum.at(widths, choosing.successor, whole.widths[self.owner])
        menu = profiles.Menu(backward.ANY_BUDGET, np.arange(count))
        return [
            backward.Stage(drawing, whole.shift, span, widths / 2, menu),
            whole._replace(graph=choosing, widths=whole.widths / 2),
        ]

    def _menu(self, means: np.ndarray, step: int) -> profiles.Menu:
        """Each state's rows, the best mean first, which is the one that a tie leaves chosen."""
        first_row = self.process.at(step).first_row
        owner = self.owner[first_row[0] : first_row[-1]]
        return profiles.Menu(backward.ANY_BUDGET, first_row[0] + np.lexsort((-self.means.scores(means, step), owner)))

    def _quantile(self, upper: tuple[np.ndarray, ...], lower: tuple[np.ndarray, ...]) -> tuple:
        assert isinstance(self.measure, VaR)
        tail = self.measure.tail * (1 + TIE)

        def crossing(edges: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
            """The last threshold within the tail. Rounding on a steep piece can fake an earlier one."""
            for piece in np.flatnonzero(np.minimum(left, right) <= tail)[-1:]:
                share = 1.0 if right[piece] <= tail else (tail - left[piece]) / (right[piece] - left[piece])
                return edges[piece] + share * (edges[piece + 1] - edges[piece])
            return edges[0]

        low, high = crossing(*upper), crossing(*lower)
        bracket = (low, high)
        if low == self.bracket[0]:  # this round's policy proves nothing within the bracket
            low = self.floor
        return low, low, high, bracket

    def _equivalent(self, upper: tuple[np.ndarray, ...], lower: tuple[np.ndarray, ...]) -> tuple:
        at, worth = np.append(upper[0][:-1], upper[0][1:]), -np.append(upper[1], upper[2])
        best = np.argmax(worth := worth + at)
        hopes = np.maximum(lower[0][:-1] - lower[1], lower[0][1:] - lower[2])
        noise = 1e-9 * (abs(worth[best]) + abs(at[best]) + self.process.typical_reward)  # the two sides may agree
        possible = np.flatnonzero(hopes >= min(worth[best], hopes.max()) - noise)
        return at[best], worth[best], hopes.max(), (lower[0][possible[0]], lower[0][possible[-1] + 1])
