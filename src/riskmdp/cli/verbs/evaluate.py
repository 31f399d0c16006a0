"""Measure a policy, and compute its distribution of returns."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.output import Report, facts


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_objective(parser)
    options.add_policy(parser)


def run(given: Namespace) -> Report:
    objective, mdp = options.objective(given.risk, given.nested), options.model(given)
    policy = options.policy(given, mdp)
    found = rm.evaluate(mdp, policy, objective, tolerance=given.tolerance)
    spread = rm.distribution(mdp, policy)

    def data() -> dict[str, Any]:
        atoms = {"outcomes": spread.outcomes.tolist(), "probabilities": spread.probabilities.tolist()}
        return describe.result_data(found) | {"distribution": atoms | {"error": spread.error}}

    def lines() -> list[str]:
        mean = facts(mean=f"{spread.mean:.6g}, to within {spread.error:.2g}")
        return [*describe.result(mdp, found), *mean, "", *describe.spread(mdp, spread)]

    return Report(data, lines)
