"""Levels and policies as users give them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, TooLarge, number
from riskmdp.model.labels import listing
from riskmdp.model.mdp import MDP
from riskmdp.planning.chain import Chain
from riskmdp.planning.levels.space import Space
from riskmdp.policies.binding import Binding
from riskmdp.policies.levels import Levels
from riskmdp.policies.plain import as_policy
from riskmdp.policies.policy import Policy

PAPER_LEVELS = (0.0, 0.05, 0.1, 0.3, 0.6, 1.0)
_MOST_LEVELS, _CLOSEST = 5_000, 1e-12


def checked_levels(levels: Any) -> tuple[np.ndarray, np.ndarray]:
    """The levels as given, and the grid: the same in rising order, with 0 and 1."""
    if isinstance(levels, str) or not isinstance(levels, Iterable) or getattr(levels, "ndim", 1) != 1:
        raise InputError(f"levels must be a list of numbers from 0 to 1, such as [0, 0.1, 0.5, 1], not {levels!r}.")
    hint = "It is a share of worst outcomes: 0.05 for the worst 5%."
    listed = zip(levels, range(_MOST_LEVELS + 1), strict=False)
    shown = np.array([number("A level", level, 0, 1, hint) for level, _ in listed]) + 0.0
    if len(shown) > _MOST_LEVELS:
        raise TooLarge(f"There may be at most {_MOST_LEVELS:,} levels. Use fewer.")
    if not len(shown):
        raise InputError("levels is empty. Give at least one, such as [0.1].")
    ordered = np.sort(shown)
    for level in ordered[1:][np.diff(ordered) <= _CLOSEST * ordered[1:]][:1]:
        raise InputError(f"The level {level:g} is given twice. Give each once.")
    return shown, np.union1d(shown, [0.0, 1.0])


def place_of(grid: np.ndarray, level: Any) -> int:
    """Where a level is on the grid."""
    level = number("The level", level, 0, 1)
    place = int(np.argmin(np.abs(grid - level)))
    if abs(grid[place] - level) > 1e-9 * level:
        raise InputError(f"{level:g} is not among the levels {listing(grid.tolist())}. Use one, or add it to them.")
    return place


def memoryless(mdp: MDP, policy: Any) -> Chain:
    binding = Binding(mdp, as_policy(mdp, policy))
    if binding.policy.memory is not None or binding.needs_product:
        raise InputError("This policy has a memory that the recursion cannot follow. Use evaluate for its value.")
    return Chain.of(binding)


def differs_by_level(policy: Any) -> bool:
    return isinstance(policy, pd.DataFrame) or (isinstance(policy, Policy) and isinstance(policy.memory, Levels))


def level_weights(space: Space, policy: Any) -> np.ndarray:
    """The chance of each row at each level, from a policy that holds a level or a table of states x levels."""
    assert space.levels is not None
    if isinstance(policy, pd.DataFrame):
        own = checked_levels(policy.columns)[0]
        rules = [memoryless(space.mdp, column.dropna()).binding.policy for _, column in policy.items()]
        parts = [complete_weights(space, rule)[:, 0] for rule in rules]
        return np.stack([parts[np.argmin(np.abs(own - level))] for level in space.levels], axis=1)
    if not np.array_equal(policy.memory.levels, space.levels):
        raise InputError(f"The policy was made for the levels {listing(policy.memory.levels.tolist())}. Use those.")
    if (policy.memory.raising, policy.memory.lowering) != (1, 1):
        raise InputError("The recursion takes it that levels move all the way. Use evaluate for this policy's value.")
    return complete_weights(space, policy)


def complete_weights(space: Space, policy: Policy) -> np.ndarray:
    weights, stuck = space.weights_of(policy)
    for state in stuck[:1] % space.mdp.process.size:
        label = space.mdp.state_labels.values[state]
        raise InputError(f"The policy lacks an action that state {label!r} allows. Give it one everywhere.")
    return weights
