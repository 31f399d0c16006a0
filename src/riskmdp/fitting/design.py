"""Which states of a task tell two agents apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy

from riskmdp.errors import InputError, count
from riskmdp.fitting.catalogue import is_two_step, model_for
from riskmdp.fitting.known.agents import Path
from riskmdp.fitting.known.model import EPISODE_STEPS, Planner
from riskmdp.fitting.known.tasks import take
from riskmdp.policies.agent import generator
from riskmdp.runtime import memory, progress

Agent = tuple[Planner, np.ndarray]
_LEAST_CHANCE = 1e-300


def separation(
    task: Any,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    *,
    episodes: int = 200,
    steps: int | None = None,
    seed: Any = 0,
) -> pd.DataFrame:
    """The task's states as places to begin, ranked by how well the first choice tells two agents apart.

    An agent is `{"model": "nested", "tail": 0.2, "inverse_temperature": 3}`. Evidence is the expected log likelihood
    ratio in favour of whichever agent is playing, with each as likely. `choice_evidence` is that of the first choice,
    and is exact. `episode_evidence`, which breaks ties, is that of a whole episode of at most `steps`, from
    `episodes` simulated ones of each agent; `episode_error` is its standard error.
    """
    if is_two_step(task):
        raise InputError("The two-step task has no states to rank. Give an MDP.")
    agents = [_agent(task, first), _agent(task, second)]
    random, episodes = generator(seed), count("episodes", episodes, 2)
    tasks = agents[0][0].tasks
    longest = (int(tasks.horizons.max()) or EPISODE_STEPS) if steps is None else count("steps", steps)
    memory.require(
        100.0 * episodes * longest * len(tasks.actions), "Playing episodes", "Ask for fewer, or shorter ones."
    )
    nodes, rows = np.flatnonzero(tasks.node_step == 0), []
    for done, node in enumerate(nodes):
        progress.report("Simulating", done / len(nodes))
        begin = tasks.board.first_row[node]
        opening = Path(np.array([begin]), np.array([-1]), np.array([True]))
        one, other = (np.maximum(m.chances(m.data(opening), point)[0], _LEAST_CHANCE) for m, point in agents)
        favourites = take(tasks.actions, tasks.board.action[begin + np.array([one.argmax(), other.argmax()])])
        starts = np.tile([node, longest], (episodes, 1))
        ratios = [_ratios(player, rival, starts, random) for player, rival in (agents, agents[::-1])]
        rows.append(
            {
                "choice_evidence": (scipy.special.rel_entr(one, other) + scipy.special.rel_entr(other, one)).sum() / 2,
                "episode_evidence": np.mean(ratios),
                "episode_error": np.sqrt(np.var(ratios, axis=1, ddof=1).sum() / episodes) / 2,
                "first_action": favourites[0],
                "first_probability": one.max(),
                "second_action": favourites[1],
                "second_probability": other.max(),
            }
        )
    table = pd.DataFrame(tasks.labelled(nodes)).join(pd.DataFrame(rows))
    order = np.lexsort((-table["episode_evidence"], -table["choice_evidence"].round(9)))
    return table.iloc[order].reset_index(drop=True)


def _agent(task: Any, given: Any) -> Agent:
    if not isinstance(given, Mapping | pd.Series) or "model" not in given:
        raise InputError(
            f"Give an agent as {{'model': 'nested', 'tail': 0.2, 'inverse_temperature': 3}}, not {given!r}."
        )
    model = model_for(task, given["model"])
    assert isinstance(model, Planner)
    return model, model.point(given if isinstance(given, pd.Series) else {x: given[x] for x in given if x != "model"})


def _ratios(player: Agent, rival: Agent, starts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each episode, the expected log likelihood ratio of the choices in the states that the player met."""
    data = player[0].data(player[0].played(player[1], starts, int(starts[:, 1].sum()), random))
    own, other = (np.maximum(model.chances(data, point)[0], _LEAST_CHANCE) for model, point in (player, rival))
    return np.add.reduceat(scipy.special.rel_entr(own, other), data.choices.first[:-1][data.path.opens])
