"""Validate a model and summarise it."""

from argparse import ArgumentParser, Namespace
from typing import Any

from riskmdp.cli import options
from riskmdp.cli.output import Report, facts


def arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)


def run(given: Namespace) -> Report:
    import numpy as np

    from riskmdp.model.labels import listing

    # A table can be sound or not whatever its discount, so none is needed here.
    timed = given.discount is not None or given.horizon is not None
    mdp = options.model(given) if timed else options.model(given, discount=0.5)
    paid, choices = mdp.outcomes.signals[mdp.pays], np.diff(mdp.process.graph.first_row)
    unreachable = [mdp.state_labels.values[code] for code in np.flatnonzero(~mdp.reachable())]
    data: dict[str, Any] = {
        "valid": True,
        "states": len(mdp.state_labels),
        "actions": len(mdp.action_labels),
        "outcomes": len(paid),
        "terminal_outcomes": int(mdp.outcomes.terminal.sum()),
        "actions_per_state": [int(choices[choices > 0].min()), int(choices.max())],
        mdp.pays: [float(paid.min()), float(paid.max())],
        "signals": mdp.signals,
        "unused_columns": mdp.outcomes.unused,
        "start": list(mdp.start),
        "unreachable": unreachable,
    }

    def lines() -> list[str]:
        unused = [line for name, cause in mdp.outcomes.unused.items() for line in facts(unused=f"{name!r}: {cause}")]
        summary = facts(
            model="valid",
            states=f"{data['states']:,}",
            actions="{:,}; {} to {} in a state".format(data["actions"], *data["actions_per_state"]),
            outcomes=f"{data['outcomes']:,}, of which {data['terminal_outcomes']:,} end the episode",
            **{mdp.pays: "{:g} to {:g}".format(*data[mdp.pays])},
            signals=listing(mdp.signals) or "none",
            start=listing(mdp.start) + (" (the first state)" if mdp.start_assumed else ""),
            unreachable=f"{len(unreachable):,}: {listing(unreachable)}" if unreachable else "none",
        )
        return summary + unused

    return Report(lambda: data, lines)
