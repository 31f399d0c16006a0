"""Models, results and policies in words and arrows."""

from typing import TYPE_CHECKING, Any

from riskmdp.cli.output import columns, facts, interval

if TYPE_CHECKING:
    import riskmdp as rm

_ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←", "stay": "·"}
_MOST_RULES = 30
_WIDEST_MAP = 60


def model(mdp: "rm.MDP") -> list[str]:
    from riskmdp.model.labels import spell

    starts = [spell(s) + (f" ({p:.3g})" if p < 1 else "") for s, p in list(mdp.start.items())[:6]]
    start = ", ".join(starts) + (", ..." if len(mdp.process.start) > 6 else "")
    return facts(
        model=f"{len(mdp.state_labels):,} states, {len(mdp.action_labels):,} actions, "
        f"{len(mdp.outcomes.state):,} outcomes; discount {mdp.discount:g}"
        + (f", horizon {mdp.horizon:,}" if mdp.horizon else ""),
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


def spread(outcomes: Any, quantile: Any) -> list[str]:
    shares = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
    return columns(
        ["Quantile", *(f"{share:.0%}" for share in shares)], [[outcomes, *(f"{q:.4g}" for q in quantile(shares))]]
    )


def policy(mdp: "rm.MDP", chosen: "rm.Policy") -> list[str]:
    """A map for a grid, and otherwise the first rules."""
    from riskmdp.model.labels import spell

    title = "Policy" + (" at the first step" if chosen.horizon else "")
    notes = []
    if chosen.budget:
        budget = chosen.sign * chosen.budget.start
        title += f"{',' if chosen.horizon else ''} with its opening budget of {budget:.6g}"
        notes = [f"After each step the budget becomes (budget - {mdp.pays}) / discount, and the actions may change."]
    elif chosen.memory or len(chosen.decisions.weight):
        notes = ["This is one draw of how it opens. It may randomise and use its memory; --json gives every rule."]

    def opening(state: Any) -> Any:
        return chosen.agent(seed=0).start(state)

    geometry = mdp.geometry
    if geometry is not None and geometry.shape[1] <= _WIDEST_MAP:
        rows = [["#"] * geometry.shape[1] for _ in range(geometry.shape[0])]
        for code, (state, (row, column)) in enumerate(zip(mdp.states, geometry.cells, strict=True)):
            action = opening(state)
            ends = geometry.terminal[code] or action is None
            rows[row][column] = (
                f"{geometry.reward[code]:+g}" if ends else _ARROWS.get(geometry.way(action), str(action)[:1])
            )
        width = 1 + max(len(cell) for cells in rows for cell in cells)
        return [title + ":", *("".join(cell.rjust(width) for cell in cells) for cells in rows), *notes]
    states = mdp.states
    rules = [(spell(s), "(ends)" if (a := opening(s)) is None else spell(a)) for s in states[:_MOST_RULES]]
    more = [f"... and {len(states) - _MOST_RULES:,} more states; --json gives them all."] * (len(states) > _MOST_RULES)
    return [title + ":", *columns(["state", "action"], rules), *more, *notes]
