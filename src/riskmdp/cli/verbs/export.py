"""Show a saved policy as a table of rules, or write it as CSV."""

from argparse import ArgumentParser, Namespace

import riskmdp as rm
from riskmdp.cli.options.models import refuse_overwriting
from riskmdp.cli.output import Report, columns, records


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("saved", metavar="FILE", help="from solve --save, or riskmdp.save")
    parser.add_argument("--out", metavar="CSV", help="write the table here, and do not print it")


def run(given: Namespace) -> Report:
    from riskmdp.io.rules import export, rules_table
    from riskmdp.io.saving import policy_of
    from riskmdp.report.display import memory_notes

    policy = policy_of(rm.load(given.saved))
    notes = memory_notes(policy)
    if given.out is not None:
        refuse_overwriting(given.out, given.saved)
        export(policy, given.out)
        return Report(lambda: {"file": given.out}, lambda: [f"Wrote {given.out}.", *notes])
    table = rules_table(policy)
    shown = table.drop(columns=["opening_budget", "discount"], errors="ignore")
    return Report(
        lambda: {"policy": records(table)},
        lambda: [*columns(list(shown.columns), shown.itertuples(index=False)), *notes],
    )
