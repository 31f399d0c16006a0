"""`learn`: check the request, run the seeds, and put their episodes in a table."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, NotConverged, count
from riskmdp.learning import environments, loop, models
from riskmdp.learning.protocol import Task
from riskmdp.learning.results import Learning
from riskmdp.learning.sampling import PosteriorSampling
from riskmdp.measures.mean import Mean
from riskmdp.measures.nested import Objective
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning.constrained import Constraint, Infeasible
from riskmdp.planning.constrained.constraints import checked_constraints
from riskmdp.planning.dispatch import solve
from riskmdp.planning.results import Result
from riskmdp.policies.policy import Policy
from riskmdp.runtime import jobs, memory

MOST_SEEDS = 100_000
# Starting a worker takes about half as long as this many steps.
_STEPS_PER_WORKER = 200_000


def learn(
    world: Any,
    objective: Objective = Mean(),  # noqa: B008
    *,
    subject_to: Sequence[Constraint] = (),
    episodes: int = 1000,
    seeds: int | Iterable[int] = 1,
    learner: Any = None,
    workers: int | None = None,
    horizon: int | None = None,
    model: MDP | None = None,
) -> Learning:
    """Learn from episodes alone to do well on the objective within the constraints.

    `world` is a model with a horizon, or a Gymnasium environment with discrete spaces (or its name, or a
    function that makes it), with any further signals in `info`. On a model, each episode's policy is scored
    exactly. `seeds` is a list of them, or how many. They run through joblib, on `workers` processes or as
    `joblib.parallel_config` says, and the result does not depend on that.

    For an environment only: `horizon` defaults to its time limit, and `model` is one to score against, which
    the learner does not see.
    """
    constraints, episodes, seeds = checked_constraints(subject_to), count("episodes", episodes), _seeds(seeds)
    learner = _checked_learner(learner)
    if isinstance(world, MDP):
        if horizon not in (None, world.horizon) or model is not None:
            raise InputError("horizon= and model= are for an environment. Give a model its own horizon.")
        model, task = world, models.task_of(world, objective, constraints, episodes)
    else:
        horizon = checked_model(model).horizon if horizon is None and model is not None else horizon
        with environments.opened(world) as env:
            task = environments.task_of(env, objective, constraints, episodes, horizon)
        task = task if model is None else _matched(task, checked_model(model))
    rows, by_seed = episodes * len(seeds), 4 * task.allowed[:, :, 0].size + 16 * task.allowed[0].size
    size = 24 * rows * (8 + len(task.signals)) + 400 * episodes + by_seed * len(seeds)
    remedy = "Ask for fewer episodes or seeds, or shorten the horizon."
    memory.require(size, f"Keeping {rows:,} episodes, and a policy for each seed,", remedy)
    optimum, infeasible = _optimum(model, task)

    calls = [(world, model, task, learner, seed, (i, len(seeds))) for i, seed in enumerate(seeds)]
    useful = max(len(seeds) * episodes * task.horizon // _STEPS_PER_WORKER, 1)
    runs: list[loop.Run] = jobs.each(loop.run, calls, "Learning", workers, useful)

    table = pd.DataFrame({"seed": np.repeat(seeds, episodes), "episode": np.tile(np.arange(episodes) + 1, len(seeds))})
    table = table.assign(**_judged(np.vstack([run.scores for run in runs]), task, optimum))
    totals = np.vstack([run.totals for run in runs])
    table[[f"total_{name}" for name in task.signals]] = totals
    notes = pd.concat([run.notes for run in runs], ignore_index=True)
    table = table.join(notes.rename(columns=lambda name: f"{name}_noted" if name in table else name))
    final = pd.DataFrame({"seed": seeds} | _judged(np.array([run.final_score for run in runs]), task, optimum))
    policies = {seed: _stamped(run.policy, model) for seed, run in zip(seeds, runs, strict=True)}
    visits = np.array([run.visits for run in runs])
    return Learning(task, type(learner).__name__, table, final, policies, optimum, infeasible, visits)


def _seeds(given: Any) -> list[int]:
    if isinstance(given, Real):
        given = range(count("The number of seeds", given))
    if not isinstance(given, Iterable):
        raise InputError(f"seeds is a list of whole numbers, or how many; not {given!r}.")
    seeds = [count("A seed", seed, low=0) for seed in islice(given, MOST_SEEDS + 1)]
    if not 0 < len(seeds) <= MOST_SEEDS or len(set(seeds)) < len(seeds):
        raise InputError(f"Give from 1 to {MOST_SEEDS:,} seeds, each of them once.")
    return seeds


def _checked_learner(learner: Any) -> Any:
    if isinstance(learner, type):
        raise InputError(f"Give a learner, not its class: learner={learner.__name__}().")
    if learner is not None and not all(callable(getattr(learner, name, None)) for name in ("begin", "plan", "observe")):
        raise InputError(f"A learner, such as PrimalDual(), has the methods begin, plan and observe; not {learner!r}.")
    return PosteriorSampling() if learner is None else learner


def _matched(task: Task, model: MDP) -> Task:
    """The task of an environment, checked against the model that it is scored on."""
    own = models.task_of(model, task.objective, task.constraints, task.episodes)
    if (own.horizon, own.signals[0]) != (task.horizon, "reward"):
        raise InputError(f"The model must be in rewards, with horizon {task.horizon}, as the environment is.")
    if min(task.states.codes_of(own.states).min(), own.actions.codes_of(task.actions).min()) < 0:
        raise InputError("The model's states and actions must be the environment's. Use MDP.from_gymnasium.")
    # A plan is scored at states that its episodes have not met, so it must keep to the model's actions there.
    state, action = own.states.codes_of(task.states), own.actions.codes_of(task.actions)
    allowed = np.where((state >= 0)[:, None], own.allowed[:, state[:, None], action], True)
    return replace(task, allowed=allowed, discount=own.discount, by_step=task.by_step)


def _optimum(model: MDP | None, task: Task) -> tuple[Result | None, str | None]:
    if model is None:
        return None, None
    try:
        return solve(model, task.objective, subject_to=task.constraints), None
    except Infeasible as error:
        warnings.warn(f"The limit is infeasible, so regret is NaN. {error}", stacklevel=3)
        return None, str(error)
    except NotConverged as error:
        if error.result is None:
            warnings.warn(f"The optimum was not found, so regret is NaN. {error}", stacklevel=3)
        else:
            warnings.warn(f"Regret is from an optimum known only to lie in {error.result.bounds}.", stacklevel=3)
        return error.result, None


def _stamped(policy: Any, model: MDP | None) -> Any:
    """Marked as made for the true model, not for one that the learner drew."""
    return replace(policy, made_for=model.fingerprint if model else None) if isinstance(policy, Policy) else policy


def _judged(scores: np.ndarray, task: Task, optimum: Result | None) -> dict[str, np.ndarray]:
    """Regret and violation are positive where the policy falls short, in rewards and in costs alike."""
    value, levels = scores[:, 0], scores[:, 1:].T
    shortfalls = [
        limit.sign * (limit.limit - level) + 0.0 for limit, level in zip(task.constraints, levels, strict=True)
    ]
    columns = {
        "value": value,
        "risk": levels[0] if shortfalls else np.full(len(value), np.nan),
        "regret": task.sign * ((np.nan if optimum is None else optimum.value) - value) + 0.0,
        "violation": np.max(shortfalls, axis=0) if shortfalls else np.abs(0 * value),
    }
    for i in range(len(shortfalls) if len(shortfalls) > 1 else 0):
        columns |= {f"risk_{i + 1}": levels[i], f"violation_{i + 1}": shortfalls[i]}
    return columns
