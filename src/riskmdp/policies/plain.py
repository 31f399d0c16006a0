"""Policies from what users type."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.model import ragged
from riskmdp.model.chances import chances, normalised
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
    size, ends = len(mdp.state_labels), mdp.is_terminal.tolist()
    by_node: list[tuple[list[int], list[Any]]] = [([-1], [1.0])] * (size * len(rules))
    for step, rule in enumerate(rules):
        for state, choice in rule.items():
            code = mdp.state_labels.code(state, "state in the policy")
            if choice is not None and not ends[code]:
                by_node[step * size + code] = _choices(mdp, state, choice)
    actions, weights = zip(*by_node, strict=True)
    first = ragged.offsets(np.array([len(own) for own in actions]))
    weight = _scaled(mdp, weights, first)
    taken = np.flatnonzero(weight)
    mixing = {"first_choice": np.searchsorted(taken, first), "weight": weight[taken]}
    decisions = Decisions.of(np.array([*chain(*actions)])[taken], **(mixing if len(taken) > len(by_node) else {}))
    return Policy(mdp.state_labels, mdp.action_labels, decisions, horizon, sign=mdp.sign, made_for=mdp.fingerprint)


def _choices(mdp: MDP, state: Any, choice: Any) -> tuple[list[int], list[Any]]:
    role = f"action for state {state!r} in the policy:"
    pairs = list(choice.items()) if isinstance(choice, Mapping | pd.Series) else [(choice, 1.0)]
    # An action that is never taken need not exist.
    codes = [-1 if isinstance(p, Real) and p == 0 else mdp.action_labels.code(action, role) for action, p in pairs]
    return codes, [p for _, p in pairs]


def _scaled(mdp: MDP, weights: Sequence[list[Any]], first: np.ndarray) -> np.ndarray:
    """Every node's probabilities at once. Only if some are wrong is each looked at, to name the state."""
    with suppress(TypeError, ValueError):
        given = np.fromiter(chain(*weights), float)
        if np.diff(first).all() and (np.isfinite(given) & (given >= 0)).all():
            scaled, wrong = normalised(given, first)
            if not len(wrong):
                return scaled
    states = cycle(mdp.state_labels.values)
    return np.concatenate([chances(own, f"The policy's probabilities in state {next(states)!r}") for own in weights])
