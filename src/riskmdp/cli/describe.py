"""Models, results and policies in words and arrows."""

from typing import TYPE_CHECKING, Any

from riskmdp.cli.output import columns, facts, interval
from riskmdp.model.wording import left_out

if TYPE_CHECKING:
    import riskmdp as rm
    from riskmdp.model.geometry import Geometry

_ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←", "stay": "·"}
_MOST_RULES = 30
_MOST_STARTS = 6
_WIDEST_MAP, _TALLEST_MAP = 60, 200


def model(mdp: "rm.MDP") -> list[str]:
    from riskmdp.model.labels import spell
    from riskmdp.model.mdp import sizes

    timing = f"discount {mdp.discount:g}" + (f", horizon {mdp.horizon:,}" if mdp.horizon else "")
    starts = [spell(s) + (f" ({p:.3g})" if p < 1 else "") for s, p in list(mdp.start.items())[:_MOST_STARTS]]
    start = ", ".join(starts) + (", ..." if len(mdp.process.start) > _MOST_STARTS else "")
    return facts(
        model=f"{sizes(mdp)}; {timing}",
        start=start + (" (the first state; choose another with --start)" if mdp.start_assumed else ""),
    )


def objective(mdp: "rm.MDP", chosen: Any) -> str:
    return f"{chosen!r}, " + (
        "applied at every step" if hasattr(chosen, "measure") else f"of the episode's {mdp.total}"
    )


def result(mdp: "rm.MDP", found: "rm.Result") -> list[str]:
    bounds = interval(*found.bounds)
    guaranteed = f"{found.value:.7g}" + (" (a cost)" if mdp.sign < 0 else "")
    return model(mdp) + facts(objective=objective(mdp, found.objective), value=guaranteed, bounds=bounds)


def result_data(found: "rm.Result") -> dict[str, Any]:
    return {
        "value": found.value,
        "bounds": found.bounds,
        "objective": repr(found.objective),
        "start": [{"state": state, "probability": chance} for state, chance in found.start.items()],
        "start_assumed": found.start_assumed,
    }


def spread(mdp: "rm.MDP", returns: "rm.Distribution | rm.Simulation") -> list[str]:
    from riskmdp.report.display import quantiles

    found = quantiles(returns)
    return columns(["Quantile", *found], [[mdp.total, *(f"{value:.4g}" for value in found.values())]])


def policy(mdp: "rm.MDP", chosen: "rm.Policy") -> list[str]:
    """A map for a grid, and otherwise the first rules."""
    title = "Policy" + (" at the first step" if chosen.horizon else "")
    notes = []
    if chosen.budget:
        budget = chosen.sign * chosen.budget.start
        title += f"{',' if chosen.horizon else ''} with its opening budget of {budget:.6g}"
        notes = [f"After each step the budget becomes (budget - {mdp.pays}) / discount, and the actions may change."]
    elif chosen.memory or len(chosen.decisions.weight):
        notes = ["This is one draw of how it opens. It may randomise and use its memory; --json gives every rule."]
    geometry = mdp.geometry
    if geometry and geometry.shape[0] <= _TALLEST_MAP and geometry.shape[1] <= _WIDEST_MAP:
        body = _map(mdp, geometry, chosen)
    else:
        body = _rules(mdp, chosen)
    return [f"{title}:", *body, *notes]


def _opening(chosen: "rm.Policy", state: Any) -> Any:
    return chosen.agent(seed=0).start(state)


def _map(mdp: "rm.MDP", geometry: "Geometry", chosen: "rm.Policy") -> list[str]:
    rows = [["#"] * geometry.shape[1] for _ in range(geometry.shape[0])]
    for code, (state, (row, column)) in enumerate(zip(mdp.states, geometry.cells, strict=True)):
        action = _opening(chosen, state)
        if geometry.terminal[code] or action is None:
            rows[row][column] = f"{geometry.reward[code]:+g}"
        else:
            rows[row][column] = _ARROWS.get(geometry.way(action), str(action)[:1])
    width = 1 + max(len(cell) for cells in rows for cell in cells)
    return ["".join(cell.rjust(width) for cell in cells) for cells in rows]


def _rules(mdp: "rm.MDP", chosen: "rm.Policy") -> list[str]:
    from riskmdp.model.labels import spell

    actions = {state: _opening(chosen, state) for state in mdp.states[:_MOST_RULES]}
    rules = [(spell(state), "(ends)" if action is None else spell(action)) for state, action in actions.items()]
    return [*columns(["state", "action"], rules), *left_out(len(mdp.state_labels) - _MOST_RULES, "state", "--json")]
