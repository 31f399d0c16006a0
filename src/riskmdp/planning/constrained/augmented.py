"""Dynamic programming over step, state and running totals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from riskmdp.model.mdp import MDP
from riskmdp.planning.constrained import drift, kernels, rules
from riskmdp.planning.constrained.columns import ANYWHERE, Column, Model, Question
from riskmdp.planning.constrained.criteria import NOISE, at
from riskmdp.planning.constrained.grids import with_bends
from riskmdp.planning.constrained.ladders import Ladder
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.policies.policy import Policy
from riskmdp.runtime import threads

_LARGEST_KEPT, _WORK_PER_CALL, _WORK_WORTH_SPARING = 8_000_000, 5e7, 1e6
_NO_DRIFT = kernels.Drift(np.zeros(0), np.zeros(0), np.zeros(0), 0.0)


class Augmented(Model):
    """Policies act on the ladder `played`, which errs against them, and bounds come from one that errs for them.

    `highest` holds the highest threshold of each track along which the bounding ladder has many opening totals.
    """

    def __init__(
        self,
        unrolling: Unrolling,
        played: Ladder,
        bounding: Ladder,
        drifting: Sequence[bool],
        focus: Sequence[tuple[float, float]],
        rounds: bool = False,
        highest: Sequence[float | None] = (),
    ) -> None:
        self.unrolling, self.played, self.bounding, self.drifting = unrolling, played, bounding, drifting
        self.process, self.exact = unrolling.process, played is bounding
        self.work = sum(played.widths[:-1]) * self.process.outcomes_per_step
        self.rounds, self.flips_coins = rounds, any(track.rounding == "random" for track in played.tracks)
        self._kind = np.uint8 if np.diff(self.process.graph.first_row).max() <= 256 else np.int32
        self._focus, self._highest, self.slides = focus, highest, any(each is not None for each in highest)
        self._bounds: dict[Question, float] = {}
        self._last: tuple[Question, np.ndarray, float] | None = None

    def totals(self, criterion: int, bounding: bool = False) -> np.ndarray:
        track = self.unrolling.track_of[criterion]
        return np.zeros(0) if track is None else (self.bounding if bounding else self.played).totals[track]

    def focus(self, criterion: int) -> tuple[float, float]:
        return self._focus[criterion] if self.rounds else ANYWHERE

    def between(self, criterion: int) -> bool:
        return self.unrolling.track_of[criterion] in self.bounding.enclosed

    def best(self, question: Question) -> tuple[np.ndarray, float]:
        if self._last is None or self._last[0] != question:
            table, values = self._sweep(self.played, question, [])
            self._last = question, table, float(values[0])
        return self._last[1:]

    def bound(self, question: Question) -> float:
        if self.exact:
            return self.best(question)[1]
        if question not in self._bounds:
            self._bounds[question] = float(self._sweep(self.bounding, question, self.bounding.enclosed)[1][0])
        return self._bounds[question]

    def thresholds(self, criterion: int) -> np.ndarray:
        if (track := self.unrolling.track_of[criterion]) is None or (highest := self._highest[track]) is None:
            return np.zeros(1)
        return highest - self.bounding.tracks[track].cell * np.arange(self.bounding.shape(0)[track])

    def bounds(self, question: Question) -> np.ndarray:
        axes = list(map(self.thresholds, range(len(question.criteria))))
        highest = question._replace(terms=tuple(at(float(axis[0])) for axis in axes))
        values = self._sweep(self.bounding, highest, self.bounding.enclosed)[1].reshape(list(map(len, axes)))
        return values + sum(
            np.ix_(*(price * (axis - axis[0]) for price, axis in zip(question.prices, axes, strict=True)))
        )

    def _sweep(self, ladder: Ladder, question: Question, enclosed: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The best table, and the value of each opening mode."""
        process, size = self.process, self.process.size
        payoffs = [np.zeros(len(totals)) for totals in ladder.totals]
        for criterion, price, terms, track in zip(*question, self.unrolling.track_of, strict=True):
            if track is not None and price:
                with np.errstate(over="ignore"):
                    payoff = price * criterion.payoff(ladder.totals[track], terms, track in enclosed)
                payoffs[track] += np.minimum(np.maximum(payoff, -1e290), 1e290)

        def ended(step: int) -> np.ndarray | float:
            return sum(payoff[held] for payoff, held in zip(payoffs, ladder.positions[step], strict=True))

        table, prices = np.empty(size * sum(ladder.widths[:-1]), self._kind), question.linear_prices
        rewards = {layer: prices @ layer.means for layer in (ladder.stages[0].layer, ladder.stages[-1].layer)}
        later, slopes = np.zeros((1, ladder.widths[-1])), ladder.slopes(payoffs)
        sloping = slopes.any()
        # A cost that has passed every threshold counts by its mean alone, which spares most modes of a large model.
        decided, slope = [0] * len(ladder.stages), 0.0
        if self.exact and self.work > _WORK_WORTH_SPARING and len(payoffs) == 1 and not len(ladder.moves[0].target):
            decided, slope = ladder.decided(payoffs[0]), float(np.diff(payoffs[0][:2]).sum())
        for step, choices in reversed(list(enumerate(ladder.by_step(table)))):
            later[-1] = ended(step + 1)
            if enclosed:
                later = with_bends(later, ladder.shape(step + 1), enclosed, ladder.random, slopes)
            layer, first_row, worth = ladder.stages[step]
            moves, skipped = ladder.sloping(step, slopes) if sloping else ladder.moves[step], decided[step]
            moves = moves._replace(drift=moves.drift + skipped) if skipped else moves
            given = (layer.links, first_row, moves, rewards[layer], worth, skipped, slope, later)
            later = self._step_back(given, choices)
        later[-1] = ended(0)
        return table, process.start_probability @ later[self._starts()] + question.constant

    def _batches(self, width: int) -> list[slice]:
        """Of the states, so that Ctrl-C never waits long for a kernel."""
        size = self.process.size
        each = max(int(size * _WORK_PER_CALL / (self.process.outcomes_per_step * width)), 1)
        return [slice(begin, min(begin + each, size)) for begin in range(0, size, each)]

    def _step_back(self, given: tuple, choices: np.ndarray) -> np.ndarray:
        links, first_row, *rest = given
        size, width = choices.shape
        now, room = np.empty((size + 1, width)), width + given[-1].shape[1]

        def back_up(batch: slice, part: slice) -> None:
            own = slice(batch.start + part.start, batch.start + part.stop)
            kernels.step_back(links, first_row[own.start :], *rest, now[own], choices[own], np.empty(room))

        for batch in self._batches(width):
            threads.split(partial(back_up, batch), batch.stop - batch.start, self.process.outcomes_per_step * width / 4)
        return now

    def _starts(self) -> np.ndarray:
        """A start with no rows is the end."""
        start, first_row = self.process.start, self.played.stages[0].first_row
        return np.where(first_row[start + 1] > first_row[start], start, self.process.size)

    def _forward(self, table: np.ndarray, visits: dict, track: int | None, aversion: float) -> Iterator[np.ndarray]:
        """Before each step and after the last, the channels of `step_forward`; the last state is the end."""
        ladder, size, channels = self.played, self.process.size, 1 if track is None else 3
        now = np.zeros((size + 1, channels, 1))
        np.add.at(now[:, 0, 0], self._starts(), self.process.start_probability)
        yield now
        for step, choices in enumerate(ladder.by_step(table)):
            (layer, first_row, worth), followed = ladder.stages[step], _NO_DRIFT
            if track is not None:
                kept = ladder.tracks[track]
                before, after = (kept.points[ladder.positions[step + ahead][track]] for ahead in (0, 1))
                followed = kernels.Drift(worth * layer.amounts[track] / kept.cell, before, after, aversion)
            later = np.zeros((1 if step + 1 == len(ladder.stages) else size + 1, channels, ladder.widths[step + 1]))
            if layer not in visits:
                visits[layer] = np.zeros(layer.means.shape[1])
            for batch in self._batches(choices.shape[1]):
                given = (layer.links, first_row[batch.start :], ladder.moves[step], choices[batch], worth, followed)
                kernels.step_forward(*given, now[batch], later, visits[layer])
            yield (now := later)

    def column(self, table: np.ndarray, question: Question | None = None) -> Column:
        ladder, unrolling = self.played, self.unrolling
        passes = [
            (track, criterion.aversion * ladder.tracks[track].cell)
            if track is not None and self.drifting[track]
            else None
            for criterion, track in zip(unrolling.criteria, unrolling.track_of, strict=True)
        ]
        positions, beyond, drifted = *ladder.endings, {}
        for each in dict.fromkeys(filter(None, passes)) or [(None, 0.0)]:
            visits: dict = {}
            ended = np.concatenate([now[-1].copy() for now in self._forward(table, visits, *each)], axis=1)
            if (track := each[0]) is not None:
                drifted[each] = drift.no_better(ladder, track, ended, each[1])
        # A total that was held back at the lower brink may be as low as any.
        held = zip(positions * (beyond >= 0), ladder.totals, strict=True)
        plain = [np.bincount(place, ended[0], len(totals)) for place, totals in held]
        chances = [
            np.zeros(0) if track is None else drifted[each] if each else plain[track]
            for each, track in zip(passes, unrolling.track_of, strict=True)
        ]
        means = np.sum([layer.means @ visited for layer, visited in visits.items()], axis=0)
        sizes = np.sum([np.abs(layer.means) @ visited for layer, visited in visits.items()], axis=0)
        return Column(
            None if question and table.nbytes > _LARGEST_KEPT else table, question, means, NOISE * sizes, chances
        )

    def safest(self, criterion: int) -> list[Column]:
        found, totals = self.unrolling.safest(criterion), self.totals(criterion)
        rows = found.choice.reshape(-1, self.process.size)
        table = np.zeros(self.process.size * sum(self.played.widths[:-1]), self._kind)
        for step, (stage, choices) in enumerate(zip(self.played.stages, self.played.by_step(table), strict=True)):
            if stage.layer is self.unrolling.layer:
                choices[:] = np.maximum(rows[min(step, len(rows) - 1)] - stage.first_row[:-1], 0)[:, None]
        column = self.column(table)
        if not len(totals) or (criterion != 1 and self.played.stages[-1].layer is not self.unrolling.layer):
            return [column]
        # The same plan again, vouched for by its worst case, which no rounding blurs.
        chances = [*column.chances]
        ensured = max(np.searchsorted(totals, found.high + NOISE * abs(found.high), "right") - 1, 0)
        chances[criterion] = 1.0 * (np.arange(len(totals)) == ensured)
        return [column, replace(column, chances=chances)]

    def alternatives(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        entries, counts, begin = [], [], 0
        for stage, now in zip(self.played.stages, self._forward(table, {}, None, 0.0), strict=False):
            reached = np.flatnonzero(now[:-1, 0])
            entries.append(begin + reached)
            counts.append(np.diff(stage.first_row)[reached // now.shape[2]])
            begin += now[:-1].size
        return np.concatenate(entries), np.concatenate(counts)

    def policy(self, mdp: MDP, tables: Sequence[np.ndarray], chances: np.ndarray) -> Policy:
        return rules.policy(mdp, self.unrolling, self.played, tables, chances)
