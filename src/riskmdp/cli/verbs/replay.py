"""Plan one update at a time, in the order that helps the start most."""

from argparse import ArgumentParser, Namespace
from typing import Any

import riskmdp as rm
from riskmdp.cli import describe, options
from riskmdp.cli.options.levels import add_levels, add_plot, levels, save_plot
from riskmdp.cli.output import Report, columns, facts, records
from riskmdp.errors import InputError, count, number
from riskmdp.model.wording import counted


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--risk", default="mean", help="mean (the default), or a measure such as cvar:0.1")
    parser.add_argument("--nested", action="store_true", help="replay over states; without it, CVaR is over levels too")
    add_levels(parser)
    parser.add_argument("--steps", type=int, default=10, help="the number of updates; default: 10")
    parser.add_argument("--method", default="exact", help="exact (the default), gain-need, sweeping or random")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="give true values at every Nth update only")
    parser.add_argument("--seed", type=int, default=0, help="for the random order; default: 0")
    parser.add_argument("--cost", type=float, help="of an update: stop where it is best to act instead")
    parser.add_argument("--lookahead", type=int, metavar="N", help="with --cost, weigh at most N more updates")
    add_plot(parser)


def run(given: Namespace) -> Report:
    from riskmdp.model.labels import spell

    objective, mdp = options.objective(given.risk, given.nested), options.model(given)
    if given.cost is None and given.lookahead is not None:
        raise InputError("--lookahead belongs to the stopping rule. Give --cost too.")
    # Refused now, and not after the replay.
    if given.cost is not None:
        number("--cost", given.cost, 0)
    if given.lookahead is not None:
        count("--lookahead", given.lookahead)
    settings = {"levels": levels(given), "method": given.method, "every": given.every, "seed": given.seed}
    found = rm.replay(mdp, objective, given.steps, **settings)
    if given.cost is not None:
        found = found.until_acting(given.cost, given.lookahead)
    save_plot(given, found.plot)
    steps, worry = found.steps, found.worry() if given.every == 1 else None

    def data() -> dict[str, Any]:
        summary = {"objective": repr(objective), "method": found.method, "initial_value": found.initial_value}
        return summary | {"value": found.value, "worry": worry, "steps": records(steps)}

    def lines() -> list[str]:
        summary = facts(
            objective=describe.objective(mdp, objective),
            replay=f"{found.method}, {counted(len(steps), 'update')}"
            + (", and then it acts" if given.cost is not None else ""),
            value=f"{found.initial_value:.6g} before, {found.value:.6g} after"
            + ("" if found.beliefs.ndim == 1 else ", by the recursion over risk levels, which is optimistic"),
        )
        if worry:
            hope = f"{worry['before_hope']:,} came before any that was better"
            summary += facts(worry=f"{worry['share']:.0%} of updates were of states worse than 0; {hope}")
        shown = steps.drop(columns="idle").assign(state=steps.state.map(spell), actions=steps.actions.map(spell))
        rows = shown.astype(object).fillna("").set_axis(shown.index + 1).itertuples()
        return [*describe.model(mdp), *summary, "", *columns(["update", *shown], rows)]

    return Report(data, lines)
