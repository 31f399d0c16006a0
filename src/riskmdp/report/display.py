"""Results and policies as a notebook or a terminal shows them."""

from html import escape
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from riskmdp.io.rules import first_rules
from riskmdp.model.labels import listing, spell
from riskmdp.model.wording import left_out
from riskmdp.planning.results import Distribution, Result, Simulation
from riskmdp.policies.policy import Policy

_MOST_ROWS = 20
_SHARES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

Part: TypeAlias = str | dict[str, str] | pd.DataFrame
"""A sentence, some named facts, or a table."""


def html(thing: Result | Policy | Distribution | Simulation) -> str:
    def shown(part: Part) -> str:
        if isinstance(part, str):
            return f"<p>{escape(part)}</p>"
        if isinstance(part, dict):
            rows = (f"<tr><th>{escape(name)}</th><td>{escape(fact)}</td></tr>" for name, fact in part.items())
            return f"<table>{''.join(rows)}</table>"
        return str(_spelt(part).to_html(index=False, border=0))

    # The classes keep a notebook from typesetting a label's dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(shown, _parts(thing)))}</div>'


def text(thing: Result | Policy | Distribution | Simulation) -> str:
    def shown(part: Part) -> str:
        if isinstance(part, dict):
            width = max(map(len, part)) + 2
            return "\n".join(name.ljust(width) + fact for name, fact in part.items())
        return part if isinstance(part, str) else _spelt(part).to_string(index=False)

    return "\n".join(map(shown, _parts(thing)))


def memory_notes(policy: Policy) -> list[str]:
    """What a reader must know to follow a policy's table."""
    notes = ["The rules of the last step go on for ever."] * policy.settles
    if policy.budget is not None:
        paid, budget = "cost" if policy.sign < 0 else "reward", policy.budget
        notes.append(
            f"The budget opens at {policy.sign * budget.start:.6g}, and after each step becomes "
            f"(budget - {paid}) / {budget.discount:g}."
        )
    elif policy.memory is not None:
        notes.append("A rule holds from the memory shown up to that of the state's next rule.")
    return notes


def quantiles(returns: Distribution | Simulation) -> dict[str, float]:
    """Those that are shown, by percentage."""
    if isinstance(returns, Distribution):
        values = returns.quantile(_SHARES)
    else:
        values = np.quantile(returns.returns, _SHARES, method="inverted_cdf")
    return {f"{share:.0%}": value for share, value in zip(_SHARES, values, strict=True)}


def _parts(thing: Any) -> list[Part]:
    if isinstance(thing, Result):
        return [*_result(thing), *_parts(thing.policy)]
    if isinstance(thing, Policy):
        rules = int(np.count_nonzero(thing.decisions.action >= 0))
        return [
            repr(thing),
            _first_rules(thing),
            *left_out(rules - _MOST_ROWS, "rule", ".table()"),
            *memory_notes(thing),
        ]
    return [repr(thing), pd.DataFrame([{"quantile": "value", **quantiles(thing)}])]


def _result(result: Result) -> list[Part]:
    facts = {
        "Objective": repr(result.objective),
        "Value": f"{result.value:.7g}" + " (a cost)" * (result.policy.sign < 0),
        "Bounds": "{:.10g} to {:.10g}".format(*result.bounds),
        "Start": listing(result.start, 3) + " (the first state, as none was given)" * result.start_assumed,
    }
    if given_up := getattr(result, "given_up", 0):
        facts["Given up"] = f"{given_up:.4g}, by not randomising"
    constraints = getattr(result, "table", None)
    return [facts, constraints] if isinstance(constraints, pd.DataFrame) else [facts]


def _first_rules(policy: Policy) -> pd.DataFrame:
    acts, seen = policy.decisions.action >= 0, 0
    for _ in range(_MOST_ROWS):
        seen += int(acts[seen:].argmax()) + 1 if acts[seen:].any() else 0
    nodes = len(policy.states) * (policy.horizon or 1)
    return first_rules(policy, min(max(seen, 1), nodes)).head(_MOST_ROWS)  # each node has at least one choice


def _spelt(table: pd.DataFrame) -> pd.DataFrame:
    def cell(value: Any) -> str:
        written = f"{value:.6g}" if isinstance(value, float) else spell(value)
        return written if written.isprintable() else repr(written)

    return table.astype(object).map(cell)
