"""A policy matched, by its labels, to the rows of a model."""

import numpy as np

from riskmdp.errors import InputError
from riskmdp.model import ragged
from riskmdp.model.mdp import MDP
from riskmdp.policies.policy import Policy


class Binding:
    """The model need not be the one that the policy was made for."""

    def __init__(self, mdp: MDP, policy: Policy) -> None:
        if policy.horizon is not None and not policy.settles and (mdp.horizon is None or mdp.horizon > policy.horizon):
            raise InputError(
                f"The policy covers {policy.horizon:,} steps, and the model's horizon is {mdp.horizon}. Give the "
                f"model a horizon of at most {policy.horizon:,}."
            )
        if policy.memory is not None and (policy.sign < 0) != (next(iter(mdp.outcomes.signals)) == "cost"):
            raise InputError("Of the policy and the model, one is in rewards and one in costs. Use one kind.")
        if policy.budget is not None and mdp.discount not in (0, policy.budget.discount):
            raise InputError(
                f"The policy's budget is discounted by {policy.budget.discount:g}, and the model by "
                f"{mdp.discount:g}. Solve again with the model's discount."
            )
        for name in set(getattr(policy.memory, "watched", ())) - set(mdp.outcomes.signals):
            raise InputError(f"The policy keeps track of {name!r}, and the model has no such signal. Add that column.")
        self.mdp, self.policy = mdp, policy
        self.own_state = policy.states.codes_of(mdp.state_labels)
        """The policy's code for each of the model's states; -1 if it has none."""
        self.model_action = np.append(mdp.action_labels.codes_of(policy.actions), -1)
        self.by_step = policy.horizon is not None or mdp.process.layers > 1
        self._row_keys = ragged.owners(mdp.process.graph.first_row) * len(mdp.action_labels) + mdp.row_action

    @property
    def needs_product(self) -> bool:
        """Whether the policy's modes, or its count of an endless model's steps, have to join the state."""
        counting = self.policy.horizon is not None and self.mdp.horizon is None
        return self.policy.budget is None and (self.policy.memory is not None or counting)

    def node(self, state: np.ndarray, step: np.ndarray | int) -> np.ndarray:
        """The model's node."""
        process = self.mdp.process
        return state + step * process.size if process.layers > 1 else state

    def rows(self, node: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """The model's row for each of the policy's choices at a node; -1 if the node has no such action."""
        keys, width = self._row_keys, len(self.mdp.action_labels)
        action = self.model_action[self.policy.decisions.action[choice]]
        rows = np.minimum(np.searchsorted(keys, node * width + action), len(keys) - 1)
        return np.where((action >= 0) & (keys[rows] == node * width + action), rows, -1)

    def refusal(self, state: int, step: int) -> InputError:
        label = self.mdp.state_labels.values[state]
        when = f" at step {step}" if self.by_step else ""
        return InputError(
            f"The policy can reach state {label!r}{when}, and gives no action there that the model allows. "
            f"Give it one of {self.mdp.actions(label, step if self.by_step else 0)}."
        )
