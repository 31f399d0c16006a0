"""`replay`."""

from typing import Any

import numpy as np

from riskmdp.errors import InputError, count
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.nested import Objective
from riskmdp.model.labels import listing
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning.levels.distortions import stepwise
from riskmdp.planning.levels.given import PAPER_LEVELS, checked_levels
from riskmdp.planning.levels.space import Space
from riskmdp.policies.agent import generator
from riskmdp.replays.exact import Exact
from riskmdp.replays.heuristics import GainNeed, Random, Sweeping
from riskmdp.replays.planner import EXACT, Planner
from riskmdp.replays.results import Replay, Update
from riskmdp.runtime import memory, progress

METHODS: dict[str, Any] = {"exact": Exact, "gain-need": GainNeed, "sweeping": Sweeping, "random": Random}


def replay(
    mdp: MDP,
    objective: Objective,
    steps: int = 10,
    *,
    levels: Any = None,
    method: str = "exact",
    every: int = 1,
    seed: Any = 0,
) -> Replay:
    """Plan one update at a time, from a uniform policy and beliefs that are each state's immediate reward.

    A nested objective, or the mean, replays over states. `CVaR(tail)` replays over (state, level), on `levels`
    (by default the paper's six) and the tail. With a horizon, each step's states are replayed apart.

    `method` is "exact", which takes the update that raises the start's true value most, or a heuristic:
    "gain-need", "sweeping" or "random" (by `seed`). Most of a heuristic's time goes on the true values that it
    is judged by; `every=100` works them out only at each hundredth update and the last, and leaves NaN between.
    """
    steps, every = count("steps", steps, 0), count("every", every)
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Use one of {listing(METHODS)}.")
    memory.require(600 * steps, f"A record of {steps:,} updates", "Ask for fewer steps.")
    space, column = _space(checked_model(mdp), objective, levels)
    planner = Planner(space, column, exact=method == "exact")
    order = METHODS[method](planner, generator(seed))
    opening, updates = planner.start_value(planner.truth()), []
    for done in range(1, steps + 1):
        node = order.choose()
        belief = planner.beliefs.flat[node]
        readers, changed = planner.update(node)
        order.updated(node, readers, changed)
        value = state_value = np.nan
        if done % every == 0 or done == steps:
            value, state_value = planner.start_value(planner.truth()), planner.truth().flat[node]
        place = space.place(node)
        taken = place[0].start + np.flatnonzero(planner.policy.weights[place])
        idle = not changed and abs(planner.beliefs.flat[node] - belief) <= EXACT * mdp.process.typical_reward
        updates.append(Update(node, taken, planner.beliefs.flat[node], value, state_value, idle))
        progress.report("Replaying", done / steps)
    return Replay(objective, method, mdp.sign * float(opening) + 0.0, space, column, updates)


def _space(mdp: MDP, objective: Any, levels: Any) -> tuple[Space, int]:
    """What to replay over, and the column whose start value counts."""
    measure = stepwise(objective)
    if measure is not None and levels is None:
        return Space(mdp, measure), 0
    if not isinstance(objective, CVaR):
        raise InputError(
            f"Replay takes Mean() or Nested(measure), or CVaR(tail) with levels; not {objective!r}"
            f"{'' if levels is None else ' with levels'}. Try Nested(CVaR(0.1))."
        )
    grid = checked_levels(PAPER_LEVELS if levels is None else levels)[1]
    if not np.isclose(grid, objective.tail, 1e-9, 0).any():
        grid = np.union1d(grid, [objective.tail])
    return Space(mdp, levels=grid), int(np.argmin(np.abs(grid - objective.tail)))
