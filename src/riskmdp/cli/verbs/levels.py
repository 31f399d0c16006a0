"""Gagne & Dayan's CVaR by risk level, beside what its policy earns and the true optimum."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options.levels import add_levels, add_plot, levels, save_plot
from riskmdp.cli.output import Report, columns, records
from riskmdp.model.wording import left_out

_MOST_STATES = 30


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    add_levels(parser)
    parser.add_argument("--policy", help="evaluate this in place of the best: a file, 'uniform', or nested:cvar:0.1")
    parser.add_argument("--tolerance", type=float, help="the gap allowed in what is earned and in the optimum")
    add_plot(parser)


def run(given: Namespace) -> Report:
    from riskmdp.model.labels import spell
    from riskmdp.planning.levels.given import PAPER_LEVELS

    mdp = options.model(given)
    policy = given.policy and options.policy(given, mdp)
    found = rm.risk_levels(mdp, levels(given) or PAPER_LEVELS, policy)
    save_plot(given, lambda: rm.plots.values(mdp, found.values, policy or found.actions))
    start, values = found.compare(tolerance=given.tolerance).reset_index(), found.values

    def data() -> dict[str, Any]:
        states = zip(mdp.states, records(values), strict=True)
        return {"start": records(start), "values": [{"state": s, "values": list(row.values())} for s, row in states]}

    def lines() -> list[str]:
        rows = [(spell(state), *row) for state, *row in values.head(_MOST_STATES).itertuples()]
        return [
            *describe.model(mdp),
            "",
            f"CVaR of the {mdp.total} from the start: what the recursion claims, what its policy earns, and the best:",
            *columns(list(start), start.itertuples(index=False)),
            "",
            "Claimed values by state and level:",
            *columns(["state", *(f"{level:g}" for level in values)], rows),
            *left_out(len(values) - len(rows), "state", "--json"),
        ]

    return Report(data, lines)
