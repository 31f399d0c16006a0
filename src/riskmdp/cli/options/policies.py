"""The option that gives a policy."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import riskmdp as rm
from riskmdp.cli.options.objectives import measures, objective


def add_policy(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        help="a saved policy; a table with the columns state and action, and perhaps probability and step; 'uniform'; "
        "or the best policy for an objective, such as cvar:0.1 or nested:cvar:0.1. The default is the best for --risk.",
    )


def policy(options: Namespace, mdp: "rm.MDP") -> Any:
    text = options.policy
    if text is None:
        return rm.solve(mdp, objective(options.risk, options.nested), tolerance=options.tolerance).policy
    if text == "uniform":
        return text
    if not Path(text).exists() and text.lower().partition(":")[0] in ("nested", *measures()):
        return rm.solve(mdp, objective(text)).policy
    from riskmdp.io.rules import read_rules
    from riskmdp.io.saving import is_saved, policy_of

    if not is_saved(text):
        return read_rules(text)
    saved = policy_of(rm.load(text))
    if saved.made_for not in (None, mdp.fingerprint):
        print("riskmdp: the policy was made for a model with other outcomes, start or timing.", file=sys.stderr)
    return saved
