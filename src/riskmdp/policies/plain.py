"""Policies from what users type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.model import ragged
from riskmdp.model.chances import chances
from riskmdp.model.mdp import MDP
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Decisions


def as_policy(mdp: MDP, policy: Any) -> Policy:
    """A Policy from `{state: action}`, `{state: {action: probability}}`, a list of these by step, or "uniform"."""
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str) and policy == "uniform":
        return _uniform(mdp)
    if isinstance(policy, Mapping | pd.Series):
        return _from_rules(mdp, [policy], None)
    if isinstance(policy, list | tuple) and policy and all(isinstance(r, Mapping | pd.Series) for r in policy):
        return _from_rules(mdp, list(policy), len(policy))
    hint = "Use its .policy." if hasattr(policy, "policy") else ""
    raise InputError(
        f"A policy is a solved one, {{state: action}}, {{state: {{action: probability}}}}, a list of those by "
        f"step, or 'uniform'; not a {type(policy).__name__}. {hint}".strip()
    )


def from_rows(mdp: MDP, rows: np.ndarray, horizon: int | None, **parts: np.ndarray) -> Policy:
    """The policy that takes the given rows of the model; -1 stands for none."""
    decisions = Decisions.of(np.append(mdp.row_action, -1)[rows], **parts)
    return Policy(mdp.state_labels, mdp.action_labels, decisions, horizon, sign=mdp.sign, made_for=mdp.fingerprint)


def _uniform(mdp: MDP) -> Policy:
    first_row = mdp.process.graph.first_row
    options = np.maximum(np.diff(first_row), 1)
    node, rows = ragged.spans(first_row[:-1], first_row[:-1] + options)
    rows[rows >= first_row[node + 1]] = -1
    horizon = mdp.horizon if mdp.process.layers > 1 else None
    return from_rows(mdp, rows, horizon, first_choice=ragged.offsets(options), weight=1 / options[node])


def _from_rules(mdp: MDP, rules: list[Any], horizon: int | None) -> Policy:
    size = len(mdp.state_labels)
    by_node: list[list[tuple[int, float]]] = [[(-1, 1.0)]] * (size * len(rules))
    for step, rule in enumerate(rules):
        for state, choice in rule.items():
            code = mdp.state_labels.code(state, "state in the policy")
            if choice is not None and not mdp.is_terminal[code]:
                by_node[step * size + code] = _choices(mdp, state, choice)
    action, weight = map(np.array, zip(*(choice for choices in by_node for choice in choices), strict=True))
    mixing = {"first_choice": ragged.offsets(np.array([len(choices) for choices in by_node])), "weight": weight}
    decisions = Decisions.of(action, **(mixing if len(action) > len(by_node) else {}))
    return Policy(mdp.state_labels, mdp.action_labels, decisions, horizon, sign=mdp.sign, made_for=mdp.fingerprint)


def _choices(mdp: MDP, state: Any, choice: Any) -> list[tuple[int, float]]:
    role = f"action for state {state!r} in the policy:"
    if not isinstance(choice, Mapping | pd.Series):
        return [(mdp.action_labels.code(choice, role), 1.0)]
    actions = [action for action, _ in choice.items()]
    weights = chances([choice[action] for action in actions], f"The policy's probabilities in state {state!r}")
    return [(mdp.action_labels.code(a, role), w) for a, w in zip(actions, weights, strict=True) if w > 0]
