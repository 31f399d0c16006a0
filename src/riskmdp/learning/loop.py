"""One seed's episodes: plan, score, play, observe."""

import copy
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.learning.environments import EnvironmentWorld, opened
from riskmdp.learning.models import ModelWorld
from riskmdp.learning.plans import Reader
from riskmdp.learning.protocol import STEPS_AT_ONCE, Mixture, Steps, Task
from riskmdp.learning.scoring import Judge
from riskmdp.learning.tabulation import as_plain_policy
from riskmdp.model.mdp import MDP
from riskmdp.runtime import memory, progress

_SECONDS_BETWEEN_TALLIES = 0.2


class Run(NamedTuple):
    scores: np.ndarray
    """By episode: the objective, then the level of each constraint."""
    totals: np.ndarray
    """By episode: each signal's discounted total."""
    notes: pd.DataFrame
    visits: np.ndarray
    policy: Any
    final_score: tuple[float, ...]


class _Tally:
    """What the episodes came to. Steps wait to be added up many at a time."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.waiting: list[Steps] = []
        self.totals: list[np.ndarray] = []
        self.visits = np.zeros(task.allowed.shape[1:], np.int64)

    def add_up(self) -> None:
        if self.waiting:
            steps, self.waiting = Steps.joined(self.waiting), []
            paid = self.task.discount**steps.step * steps.values.T
            self.totals.append(np.column_stack([np.bincount(steps.episode, row, len(steps.starts)) for row in paid]))
            np.add.at(self.visits, (steps.state, steps.action), 1)


def run(source: Any, model: MDP | None, task: Task, learner: Any, seed: int, place: tuple[int, int]) -> Run:
    """`place` is this seed's position and the number of seeds."""
    if isinstance(source, MDP):
        return _episodes(ModelWorld(source, task), model, learner, seed, place)
    with opened(source, shared=place[1] > 1) as env:
        return _episodes(EnvironmentWorld(env, task), model, learner, seed, place)


def _episodes(world: Any, model: MDP | None, learner: Any, seed: int, place: tuple[int, int]) -> Run:
    task = world.task
    own, chance = np.random.default_rng(seed).spawn(2)
    learner, reader, judge, tally = copy.deepcopy(learner), Reader(task), Judge(model, task), _Tally(task)
    learner.begin(task, own)
    scores, sizes, played, tallied = [], [], 0, time.monotonic()
    notes: list[Mapping[str, float]] = []
    while played < task.episodes:
        plan = reader.plan(learner.plan())
        size = min(plan.episodes, task.episodes - played)
        scores.append(judge.score(plan.policy))
        notes.append(dict(plan.notes))
        sizes.append(size)
        tally.waiting.append(steps := _play(world, plan.policy, size, chance))
        learner.observe(steps)
        played += size
        if time.monotonic() > tallied + _SECONDS_BETWEEN_TALLIES:
            tally.add_up()
            tallied = time.monotonic()
            progress.report("Learning", (place[0] + played / task.episodes) / place[1])
    tally.add_up()
    last = reader.plan(getattr(learner, "final", learner.plan)()).policy
    policy = as_plain_policy(task, last)
    batch = np.repeat(np.arange(len(sizes)), sizes)
    by_episode = _numbers(notes).iloc[batch].reset_index(drop=True)
    return Run(np.array(scores)[batch], np.vstack(tally.totals), by_episode, tally.visits, policy, judge.score(last))


def _play(world: Any, policy: Any, episodes: int, random: np.random.Generator) -> Steps:
    if isinstance(policy, Mixture):
        drawn = random.choice(len(policy.weights), episodes, p=policy.weights)
        sizes = enumerate(np.bincount(drawn).tolist())
        steps = Steps.joined([_play(world, policy.policies[i], size, random) for i, size in sizes if size])
        return steps.renumbered(np.argsort(drawn, kind="stable"))
    first = world.play(policy, min(episodes, most := max(STEPS_AT_ONCE // world.task.horizon, 1)), random)
    if episodes <= most:
        return first
    size = 4 * (first.codes.nbytes + first.values.nbytes) * episodes / most
    memory.require(size, f"A plan that lasts {episodes:,} episodes", "Let the learner hear of them sooner.")
    rest = (world.play(policy, min(most, left), random) for left in range(episodes - most, 0, -most))
    return Steps.joined([first, *rest])


def _numbers(notes: list[Mapping[str, float]]) -> pd.DataFrame:
    try:
        return pd.DataFrame(notes, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A plan's notes must be numbers by name: {error}.") from None
