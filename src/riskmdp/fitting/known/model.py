"""The five models of a participant who plans."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.fitting.ascent import Climber, Limits
from riskmdp.fitting.known import agents, softmax, values
from riskmdp.fitting.known.agents import TAIL, Curves, Path
from riskmdp.fitting.known.softmax import Choices
from riskmdp.fitting.known.tasks import Tasks, take
from riskmdp.fitting.known.trials import LAYOUT, Matched
from riskmdp.fitting.models import Model, Session, Subject
from riskmdp.fitting.parameters import Parameter, Space
from riskmdp.fitting.records import Records
from riskmdp.model import ragged
from riskmdp.model.labels import spell
from riskmdp.runtime import progress

MODELS = ("neutral", "nested", "precommitted", "fixed", "anxious")
EPISODE_STEPS = 20
"""How long a simulated episode lasts, without a horizon."""
_OUTCOMES_PER_THREAD = 1_500
_SCORES_KEPT, _ENTRY_SIZE, _SCORES_PER_CALL = 2e7, 30, 100_000


class Data(NamedTuple):
    path: Path
    rows: np.ndarray
    """The options of each of `choices`, end to end."""
    choices: Choices


def _space(name: str, stake: float, typical_reward: float, stickiness: bool) -> Space:
    sharpest = float(f"{100 / min(stake, typical_reward):.1g}")
    every = (
        Parameter("inverse_temperature", (0, sharpest), (0, np.inf), (1.5 / stake, 4.5 / stake)),
        Parameter("lapse", (0, 0.5), (0, 1), (0, 0.05)),
        Parameter("stickiness", (-10, 10), (-1e3, 1e3), (0, 1)),
        Parameter("tail", (0.01, 1), (0, 1), (0.1, 1), grid=121, logarithmic=True, jumps=name != "nested"),
        Parameter("raising", (0, 1), (0, 1), (0, 0.6), grid=33, jumps=True),
        Parameter("lowering", (0, 1), (0, 1), (0.4, 1), grid=33, jumps=True),
    )
    return Space.of(every, dict.fromkeys(_absent(name), 1.0) | ({} if stickiness else {"stickiness": 0.0}))


def _absent(name: str) -> tuple[str, ...]:
    return {"neutral": ("tail", "raising", "lowering"), "anxious": ()}.get(name, ("raising", "lowering"))


class Planner(Model):
    layout = LAYOUT

    def __init__(self, tasks: Tasks, name: str, stickiness: bool) -> None:
        self.tasks, self.name, self.hidden = tasks, name, name in ("precommitted", "anxious")
        self.stake = values.typical_stake(tasks)
        self.space = _space(name, self.stake, tasks.typical_reward, stickiness)
        self.absent = _absent(name)
        self.useful_threads = 4 if self.hidden else min(1 + len(tasks.paid) // _OUTCOMES_PER_THREAD, 8)
        self._plans: dict[float, np.ndarray] = {}
        self._rows_met = np.arange(len(tasks.row_node))
        """The rows whose scores are kept in `_plans`: once there are trials, only their options."""
        self._latest = (np.nan, np.empty(0))

    @cached_property
    def _level_curves(self) -> Curves:
        return values.level_curves(self.tasks.mdps)

    def _whole_plan(self, tail: float) -> np.ndarray:
        if (latest := self._latest)[0] != tail:
            self.stop_if_abandoned()
            planner = values.fixed_scores if self.name == "fixed" else values.nested_scores
            with progress.quiet():
                self._latest = latest = tail, np.concatenate([planner(mdp, tail) for mdp in self.tasks.mdps])
        return latest[1]

    def _plan(self, tail: float) -> np.ndarray:
        if (scores := self._plans.get(tail)) is None:
            scores = self._whole_plan(tail)[self._rows_met]
            if len(self._plans) * (len(scores) + _ENTRY_SIZE) < _SCORES_KEPT:
                self._plans[tail] = scores
        return scores

    def _curves(self, point: np.ndarray) -> Curves:
        return self._level_curves if self.hidden else Curves.flat(self._whole_plan(point[TAIL]))

    def prepare(self, points: np.ndarray) -> None:
        if self.hidden:
            self._curves(points[0])
            return
        for done, tail in enumerate(points[:, TAIL].tolist()):
            progress.report("Planning", done / len(points))
            self._plan(tail)

    def subjects(self, records: Records) -> list[Subject]:
        matched, options = Matched(records, self.tasks, self.hidden), np.diff(self.tasks.board.first_row)
        subjects = []
        for key, positions in records.groups(matched.order):
            kept = positions[matched.made[positions]]
            path = matched.path(kept)
            real = int((options[self.tasks.row_node[path.row]] > 1).sum())
            data = self.data(path, pooled=not self.hidden)
            subjects.append(Subject(key, kept, data, real, int(matched.missed[positions].sum())))
        self._rows_met, self._plans = np.unique(np.concatenate([each.data.rows for each in subjects])), {}
        return subjects

    def data(self, path: Path, pooled: bool = False) -> Data:
        """Without a hidden level, choices that are alike can be `pooled`."""
        board, row, times = self.tasks.board, path.row, np.ones(len(path.row))
        previous = np.append(-1, board.action[row])[:-1]
        if pooled and len(row):
            times, row, previous = ragged.pooled(times, row, previous)
        which, rows = ragged.members(board.first_row, self.tasks.row_node[row])
        repeated, again = np.full(len(row), -1), np.flatnonzero(board.action[rows] == previous[which])
        repeated[which[again]] = again
        first = ragged.offsets(np.bincount(which, minlength=len(row)))
        return Data(path, rows, Choices(first, np.flatnonzero(rows == row[which]), repeated, times))

    def starts(self, count: int | None) -> np.ndarray:
        """From choosing by a gentle softmax, to choosing sharply with many lapses."""
        low, high = self.space.bounds
        points, shares = np.tile(np.clip(0, low, high), (count or 2, 1)), np.linspace(0, 1, count or 2)
        points[:, softmax.SHARPNESS] = 15**shares / self.stake
        points[:, softmax.LAPSE] = 0.03 + 0.2 * shares
        return np.clip(points, low, high)

    def _scores(self, data: Data, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, levels = np.empty((len(points), len(data.rows))), np.empty((2, len(data.path.row)))
        if self.hidden:
            agents.follow(self._level_curves, data.path, data.choices.first, data.rows, points, scores, levels)
        else:
            places = self._rows_met.searchsorted(data.rows)
            for own, tail in zip(scores, points[:, TAIL].tolist(), strict=True):
                self._plan(tail).take(places, out=own)
        return scores, levels

    def climb(self, data: Data, points: np.ndarray, limits: Limits) -> np.ndarray:
        found, climber, size = np.empty(len(points)), Climber.of(TAIL), 1 + _SCORES_PER_CALL // (len(data.rows) + 1)
        for part in (slice(begin, begin + size) for begin in range(0, len(points), size)):
            softmax.climb(data.choices, self._scores(data, points[part])[0], points[part], limits, climber, found[part])
        return found

    def chances(self, data: Data, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each option's probability and score, and the levels before and after each trial."""
        (scores,), levels = self._scores(data, point[None])
        chances = np.empty(len(scores))
        softmax.all_chances(data.choices, scores, point, chances)
        return chances, scores, levels

    def explain(self, data: Data, point: np.ndarray) -> dict[str, np.ndarray]:
        data, tasks = self.data(data.path), self.tasks
        chances, scores, levels = self.chances(data, point)
        scores, chosen = scores * tasks.row_sign[data.rows], data.choices.chosen
        columns = {"probability": chances[chosen], "value": scores[chosen], "level": np.full(len(chosen), point[TAIL])}
        columns["next_level"] = columns["level"]
        if self.hidden:
            columns |= {"level": levels[0], "next_level": np.where(data.path.outcome < 0, np.nan, levels[1])}
        for prefix, numbers, closed in (("p", chances, 0.0), ("q", scores, np.nan)):
            by_action = np.full((len(tasks.actions), len(chosen)), closed)
            by_action[tasks.board.action[data.rows], ragged.owners(data.choices.first)] = numbers
            columns |= {f"{prefix}_{spell(a)}": each for a, each in zip(tasks.actions.values, by_action, strict=True)}
        return columns

    def played(self, point: np.ndarray, episodes: np.ndarray, most: int, random: np.random.Generator) -> Path:
        """Episodes are rows of (first node, most steps)."""
        board = self.tasks.board
        path = Path(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, bool))
        room = np.empty((2, len(board.action)))
        done = agents.play(board, self._curves(point), point, episodes, random.random((most, 2)), room, path)
        return Path(*(column[:done] for column in path))

    def play(self, point: np.ndarray, session: Session, random: np.random.Generator) -> pd.DataFrame:
        tasks, count, paths = self.tasks, session.trials or 500, []
        for task, mdp in enumerate(tasks.mdps):
            nodes, weights = self._openings(task, session.random_starts)
            steps = np.full(count, min(session.steps or mdp.horizon or EPISODE_STEPS, count))
            paths.append(self.played(point, np.c_[random.choice(nodes, count, p=weights), steps].copy(), count, random))
        row, outcome, opens = map(np.concatenate, zip(*paths, strict=True))
        episode = np.cumsum(opens) - 1
        return pd.DataFrame(
            {
                "episode": episode,
                "step": np.arange(len(row)) - np.flatnonzero(opens)[episode],
                **tasks.labelled(tasks.row_node[row]),
                "action": take(tasks.actions, tasks.board.action[row]),
                "next_state": take(tasks.states, tasks.next_state[outcome]),
                tasks.mdps[0].pays: tasks.paid[outcome],
            }
        )

    def _openings(self, task: int, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        tasks, mdp, codes = self.tasks, self.tasks.mdps[task], self.tasks.state_codes[task]
        if anywhere:
            nodes = np.flatnonzero((tasks.node_task == task) & (tasks.node_step == 0))
            doomed = mdp.geometry.terminal if mdp.geometry else np.zeros(len(codes), bool)
            nodes = nodes[~np.isin(tasks.node_state[nodes], codes[doomed])]
            weights = np.ones(len(nodes))
        else:
            states = codes[mdp.process.start]
            nodes = tasks.node(np.full(len(states), task), np.zeros(len(states), np.int64), states)
            weights = mdp.process.start_probability * (nodes >= 0)
        if not weights.any():
            raise InputError("Every episode of the task ends before its first choice. Give it another start.")
        return nodes, weights / weights.sum()

    def replay(self, data: Data, point: np.ndarray, random: np.random.Generator) -> Data:
        """Episodes begin where the participant's did. One that ended of itself may now last as long as the longest."""
        path, tasks = data.path, self.tasks
        edges = np.append(np.flatnonzero(path.opens), len(path.row))
        last, steps = path.outcome[edges[1:] - 1], np.diff(edges)
        steps[(last < 0) | (tasks.board.successor[last] < 0)] = steps.max()
        episodes = np.c_[tasks.row_node[path.row[edges[:-1]]], steps].copy()
        return data._replace(path=self.played(point, episodes, int(steps.sum()), random))

    @cached_property
    def _behaviour(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row for each task, state and action; each row's place among those; and the state that each is in."""
        tasks = self.tasks
        place = (tasks.node_task * len(tasks.states) + tasks.node_state)[tasks.row_node]
        _, rows, kind = np.unique(
            place * len(tasks.actions) + tasks.board.action, return_index=True, return_inverse=True
        )
        return rows, kind, place[rows]

    def behaviours(self) -> pd.DataFrame:
        tasks, rows = self.tasks, self._behaviour[0]
        return pd.DataFrame(
            tasks.labelled(tasks.row_node[rows]) | {"action": take(tasks.actions, tasks.board.action[rows])}
        )

    def tally(self, data: Data) -> np.ndarray:
        _, kind, place = self._behaviour
        shown = np.bincount(kind[data.path.row], minlength=len(place))
        return np.array([shown, np.bincount(place, shown)[place]])
