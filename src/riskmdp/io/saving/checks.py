"""What must hold of a policy that goes into a file, or comes out of one."""

import math

import numpy as np

from riskmdp.errors import InputError
from riskmdp.io.saving.encoding import plain
from riskmdp.model.labels import Labels
from riskmdp.policies.modes import Modes
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Decisions


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def labels_survive(policy: Policy) -> None:
    """Once loaded, the policy must know each state again, and give actions equal to the user's."""
    remedy = "Use text, numbers or tuples of them."
    for action in policy.actions.values:
        if plain(action) != action:
            raise InputError(f"The action {action!r} cannot be saved without its class. {remedy}")
    if policy.states.index.dtype == object and policy.states.index.nlevels == 1:
        saved = Labels(map(plain, policy.states.values), "state")
        for code, state in enumerate(policy.states.values):
            if saved.get(state) != code or " at 0x" in str(saved.values[code]):
                raise InputError(f"The state {state!r} cannot be saved, as it is not known by how it prints. {remedy}")


def sound(policy: Policy) -> None:
    """Compiled code trusts a policy's arrays, so nothing in them may point astray."""
    decisions, clean = policy.decisions, Decisions.of(np.zeros(0))
    for name, array, model in zip(decisions._fields, decisions, clean, strict=True):
        require(array.ndim == 1 and array.dtype == model.dtype, f"{name} is the wrong kind of array")
    require(all(len(labels) and labels.index.is_unique for labels in (policy.states, policy.actions)), "bad labels")
    require(policy.sign in (1, -1) and (policy.horizon is None or policy.horizon > 0), "a bad sign or horizon")
    pieces = _items(decisions.first_piece, len(policy.states) * (policy.horizon or 1))
    choices = _items(decisions.first_choice, pieces)
    require(len(decisions.action) == choices, "the actions are not one for each choice")
    require(decisions.action.min() >= -1 and decisions.action.max() < len(policy.actions), "an unknown action")
    has_edges = len(decisions.first_piece) or policy.memory is not None
    require(len(decisions.edge) == (pieces if has_edges else 0), "the edges are not one for each piece")
    require(not np.isnan(decisions.edge).any(), "an edge is not a number")
    require(len(decisions.weight) == (choices if len(decisions.first_choice) else 0), "a choice has no weight")
    if len(decisions.weight):
        sums = np.add.reduceat(decisions.weight, decisions.first_choice[:-1])
        require(decisions.weight.min() >= 0 and np.allclose(sums, 1), "weights do not add up to 1")
    if policy.budget is not None:
        require(math.isfinite(policy.budget.start) and 0 < policy.budget.discount <= 1, "a bad budget")
    if isinstance(policy.memory, Modes):
        policy.memory.meaning(policy.memory.begin(np.zeros(1, np.int64)).mode)


def _items(first: np.ndarray, owners: int) -> int:
    """How many items the lists hold, each at least one."""
    if not len(first):
        return owners
    require(len(first) == owners + 1 and first[0] == 0 and (first[1:] > first[:-1]).all(), "offsets are out of order")
    return int(first[-1])
