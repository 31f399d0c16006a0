"""Find the best policy, with bounds on its value."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options import constraints
from riskmdp.cli.output import Report, records


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_objective(parser)
    constraints.add_constraints(parser)
    parser.add_argument("--save", metavar="FILE", help="save the result and its policy, for riskmdp.load or --policy")


def run(given: Namespace) -> Report:
    objective, mdp = options.objective(given.risk, given.nested), options.model(given)
    if given.save:
        options.refuse_overwriting(given.save, given.model)
    best = rm.solve(mdp, objective, tolerance=given.tolerance, **constraints.constraints(given))
    if given.save:
        rm.save(best, given.save)

    def data() -> dict[str, Any]:
        budget = {"budget": mdp.sign * best.policy.budget.start} if best.policy.budget else {}
        return describe.result_data(best) | budget | constraints.data(best) | {"policy": records(best.policy.table())}

    return Report(
        data, lambda: [*describe.result(mdp, best), *constraints.lines(best), "", *describe.policy(mdp, best.policy)]
    )
