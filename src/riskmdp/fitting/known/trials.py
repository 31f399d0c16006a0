"""Recorded trials, matched to the task's outcomes."""

from typing import NoReturn

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.fitting.known.agents import Path
from riskmdp.fitting.known.tasks import Tasks
from riskmdp.fitting.layout import Layout
from riskmdp.fitting.records import BLANK, UNKNOWN, Records
from riskmdp.model import ragged
from riskmdp.model.labels import Labels, listing
from riskmdp.runtime import memory

LAYOUT = Layout(
    ("participant", "episode", "step", "state", "action", "next_state"),
    ("reward", "cost", "condition"),
    (("participant",), ("condition",), ("episode",), ("state", "next_state"), ("action",)),
)
_ENDINGS = Labels(
    [spelt for word in ("end", "terminal", "done") for spelt in (word, word.title(), word.upper())], "end"
)
# Recorded rewards may have been rounded.
_REWARD_SLACK = 0.01


class Matched:
    """Each array has an entry for each row of the table. `order` is the order of play.

    A model with a `hidden` level needs every outcome within an episode; the others need only the choices.
    """

    def __init__(self, records: Records, tasks: Tasks, hidden: bool) -> None:
        self.records, self.tasks = records, tasks
        self.task, self.step = self._task(), self._step()
        self.order, self.episode, self.following = self._episodes()
        self.state = records.codes("state", tasks.states)
        action = records.codes("action", tasks.actions, response=True)
        self.made = action != BLANK
        node = tasks.node(self.task, self.step, self.state)
        self.missed = ~self.made & ((node >= 0) | (self.state < 0))  # a row may just record the episode's end
        self.row = tasks.row(node, action)
        for position in np.flatnonzero(self.made & (self.row < 0))[:1]:
            self._no_such_choice(position, node[position])
        self.outcome = self._outcomes(hidden)

    def path(self, positions: np.ndarray) -> Path:
        return Path(self.row[positions], self.outcome[positions], np.diff(self.episode[positions], prepend=-1) != 0)

    def _task(self) -> np.ndarray:
        records, conditions = self.records, self.tasks.conditions
        if not self.tasks.by_condition:
            return np.zeros(len(records), np.int64)
        if "condition" not in records.columns:
            raise InputError("There is a task for each condition, so the trials need a 'condition' column.")
        task = records.codes("condition", conditions)
        for position in np.flatnonzero(task < 0)[:1]:
            raise InputError(
                f"The condition {records.cell('condition', position)!r} in {records.locate(position)} has no task. "
                f"There are tasks for {listing(conditions.values)}."
            )
        return task

    def _step(self) -> np.ndarray:
        """Counted from 0. The table counts from 0 if any of its steps is 0, and otherwise from 1."""
        step = self.records.numbers("step")
        for position in np.flatnonzero(~((step >= 0) & (step < 2**53) & (step == step.round())))[:1]:
            raise InputError(
                f"The step in {self.records.locate(position)} is {self.records.cell('step', position)!r}. Number each "
                f"episode's steps from 0 or 1."
            )
        return (step - min(step.min(), 1)).astype(np.int64)

    def _episodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order of play, a number for each row's episode, and the row of its next step (-1 for none)."""
        records = self.records
        keys = [records.filled("participant")[0], records.rank("episode")]
        if "condition" in records.columns:
            # Conditions follow each other where a participant's episode numbers begin again in each.
            condition = records.first_met("condition")
            again = pd.Series(condition).groupby(keys).transform("nunique") > 1
            keys.insert(1, condition * again.groupby(keys[0]).transform("any").to_numpy())
        order = np.lexsort([self.step, *keys[::-1]])
        episode, following = np.empty(len(order), np.int64), np.full(len(order), -1)
        episode[order] = ragged.owners(np.append(ragged.run_starts(*(key[order] for key in keys)), len(order)))
        gap = np.where(np.diff(episode[order]) == 0, np.diff(self.step[order]), -1)
        for place in np.flatnonzero(gap == 0)[:1]:
            raise InputError(
                f"The trials in {records.locate(order[place])} and {records.locate(order[place + 1])} have the same "
                f"participant, episode and step. Remove the repeat, or give each episode its own number."
            )
        following[order[:-1][gap == 1]] = order[1:][gap == 1]
        return order, episode, following

    def _no_such_choice(self, position: int, node: int) -> NoReturn:
        records, tasks = self.records, self.tasks
        where, state = records.locate(position), records.cell("state", position)
        if self.state[position] < 0:
            raise InputError(f"The state {state!r} in {where} is not in the task. Use {listing(tasks.states.values)}.")
        if 0 < (horizon := tasks.horizons[self.task[position]]) <= self.step[position]:
            raise InputError(
                f"The step in {where} is past the task's horizon of {horizon}. Number each episode's steps from 0 or "
                f"1, or give the task its true horizon."
            )
        if node < 0:
            raise InputError(f"The task offers no choice in state {state!r} at the step in {where}. Correct the row.")
        offered = tasks.board.action[tasks.board.first_row[node] : tasks.board.first_row[node + 1]]
        raise InputError(
            f"The action {records.cell('action', position)!r} in {where} is not open in state {state!r}. Use "
            f"{listing(tasks.actions.values[action] for action in offered)}. If this marks a missed response, say so "
            f"with missed= (--missed on the command line)."
        )

    def _outcomes(self, hidden: bool) -> np.ndarray:
        """The outcome of each choice; -1 where the table does not settle it."""
        records, tasks, made = self.records, self.tasks, np.flatnonzero(self.made)
        stated = records.codes("next_state", tasks.states)
        first = tasks.board.first_outcome
        must_end = np.logical_and.reduceat(tasks.terminal, first[:-1])[self.row]  # then any name for the end will do
        says_end = (stated == UNKNOWN) & (must_end | (records.codes("next_state", _ENDINGS) >= 0))
        then = np.where((self.following >= 0) & (self.state[self.following] >= 0), self.state[self.following], BLANK)
        reached = np.where((stated == BLANK) & hidden, then, stated)

        memory.require(64 * np.diff(first)[self.row[made]].sum(), "Matching the trials", "Fit fewer at a time.")
        which, outcome = ragged.members(first, self.row[made])
        trial = made[which]
        leads_there = (tasks.next_state[outcome] == reached[trial]) | (reached[trial] == BLANK)
        leads_there |= says_end[trial] & (tasks.terminal[outcome] | (tasks.board.successor[outcome] < 0))
        for position in np.setdiff1d(made, trial[leads_there])[:1]:
            possible = np.unique(tasks.next_state[outcome[trial == position]])
            named = records.cell("next_state", position) if stated[position] != BLANK else None
            raise InputError(
                f"The task cannot make the transition in {self._choice(position)}: it leads to "
                f"{listing(tasks.states.values[state] for state in possible)}, never to "
                f"{tasks.states.values[reached[position]] if named is None else named!r}. Correct the row or the task."
            )
        trial, outcome = self._by_reward(trial[leads_there], outcome[leads_there])

        found = np.full(len(records), -1)
        found[trial[::-1]] = outcome[::-1]
        differs = (tasks.next_state[outcome] != tasks.next_state[found[trial]]) | (
            tasks.paid[outcome] != tasks.paid[found[trial]]
        )
        found[trial[differs]] = -1
        if hidden:
            self._check_chain(found, (then >= 0) & (reached >= 0) & (then != reached))
        return found

    def _by_reward(self, trial: np.ndarray, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each trial's possible outcomes, those that pay what was recorded."""
        roles = [role for role in (self.tasks.mdps[0].pays, "reward", "cost") if role in self.records.columns]
        if not roles:
            return trial, outcome
        paid, recorded = self.tasks.paid[outcome], self.records.numbers(roles[0])[trial]
        miss, least = np.where(np.isnan(recorded), 0, np.abs(paid - recorded)), np.full(len(self.records), np.inf)
        np.minimum.at(least, trial, miss)
        fits = (miss == least[trial]) & (miss <= _REWARD_SLACK * np.maximum(np.abs(paid), self.tasks.typical_reward))
        for position in np.setdiff1d(trial, trial[fits])[:1]:
            raise InputError(
                f"The task cannot make the transition in {self._choice(position)}: its {roles[0]} is "
                f"{' or '.join(f'{x:g}' for x in np.unique(paid[trial == position])[:8])}, not "
                f"{recorded[trial == position][0]:g}. Correct the row or the task. If the table records rewards "
                f"in another way, such as on arrival, leave that column out."
            )
        return trial[fits], outcome[fits]

    def _check_chain(self, outcome: np.ndarray, jumps: np.ndarray) -> None:
        for position in np.flatnonzero(self.made & jumps)[:1]:
            following = self.following[position]
            raise InputError(
                f"The trial in {self.records.locate(position)} ends in {self.records.cell('next_state', position)!r}, "
                f"but the next step, in {self.records.locate(following)}, begins in "
                f"{self.records.cell('state', following)!r}. Correct one, or give a new episode its own number."
            )
        for position in np.flatnonzero(self.made & (outcome < 0) & (self.following >= 0) & self.made[self.following])[
            :1
        ]:
            raise InputError(
                f"The trial in {self._choice(position)} fits several outcomes, and the hidden level depends on "
                f"which came. Give its next_state and reward."
            )

    def _choice(self, position: int) -> str:
        state, action = (self.records.cell(role, position) for role in ("state", "action"))
        return f"{self.records.locate(position)} (state {state!r}, action {action!r})"
