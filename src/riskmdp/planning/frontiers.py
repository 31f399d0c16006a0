"""Many objectives at once."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from riskmdp.errors import InputError, TooLarge
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.measures.nested import Nested, Objective
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.planning import answers
from riskmdp.planning.budgeted import Budgeted
from riskmdp.planning.chain import Chain
from riskmdp.planning.dispatch import evaluate, solve_all
from riskmdp.planning.plans import Plan
from riskmdp.planning.results import Result
from riskmdp.policies.binding import Binding
from riskmdp.policies.policy import Policy
from riskmdp.runtime import progress


@dataclass(frozen=True, eq=False)
class Frontier:
    results: list[Result]
    table: pd.DataFrame
    """A row per objective: `objective, tail, value, low, high, mean, mean_error, risk, policy`.

    The policy's true mean is within `mean_error` of `mean`. `risk` is the value or, for `MeanCVaR`, the policy's CVaR.
    """
    total: str = "return"

    @property
    def policies(self) -> list[Policy]:
        return [result.policy for result in self.results]

    def plot(self, ax: Any = None) -> Any:
        """Value and mean against the tail or, if the tails do not differ, mean against risk. Returns the axes."""
        from riskmdp.plots.frontier import frontier

        return frontier(self, ax)

    def __repr__(self) -> str:
        return self.table.drop(columns="policy").to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.drop(columns="policy").to_html(index=False)


def frontier(
    mdp: MDP, objectives: Any, *, subject_to: Sequence[Any] = (), limits: Any = None, tolerance: float | None = None
) -> Any:
    """The best policy for each of many objectives, with its mean and risk. All tails of CVaR take one solve.

    With `subject_to`, give one objective; the first constraint's limit then takes each of `limits` in turn.
    """
    if subject_to:
        from riskmdp.planning import constrained

        return constrained.sweep(checked_model(mdp), objectives, subject_to, limits, tolerance)
    if limits is not None:
        raise InputError("limits are those of a constraint. Give it in subject_to=[...].")
    results = solve_all(mdp, _listed(objectives), tolerance)
    table = pd.DataFrame(
        {
            "objective": result.objective,
            "tail": getattr(getattr(result.objective, "measure", result.objective), "tail", float("nan")),
            "value": result.value,
            "low": result.bounds[0],
            "high": result.bounds[1],
            "mean": (low + high) / 2,
            "mean_error": (high - low) / 2,
            "risk": _risk(mdp, result, tolerance),
            "policy": result.policy,
        }
        for result, (low, high) in zip(results, _means(mdp, results, tolerance), strict=True)
    )
    return Frontier(results, table, mdp.total)


def compare(mdp: MDP, objectives: Iterable[Objective], *, tolerance: float | None = None) -> pd.DataFrame:
    """What the best policy for each objective (a row) is guaranteed under each objective (a column).

    A cell is infinite if that value is, and NaN if it is undefined or is not supported for that policy.
    One that is too large to work out is NaN too, with a warning.
    """
    results = solve_all(mdp, objectives := _listed(objectives), tolerance)

    def cell(result: Result, objective: Objective) -> float:
        try:
            with progress.quiet():
                own = objective == result.objective
                return result.value if own else evaluate(mdp, result.policy, objective, tolerance=tolerance).value
        except TooLarge as refusal:
            warnings.warn(f"{objective!r} of the policy for {result.objective!r} is left out. {refusal}", stacklevel=3)
            return float("nan")
        except InputError as refusal:
            return getattr(refusal, "value", float("nan"))

    names, rows = [repr(objective) for objective in objectives], []
    for done, result in enumerate(results):
        progress.report("Comparing", done / len(results))
        rows.append([cell(result, objective) for objective in objectives])
    return pd.DataFrame(rows, pd.Index(names, name="best for"), pd.Index(names, name="measured by"))


def _listed(objectives: Any) -> list[Objective]:
    listed: Any = [objectives] if isinstance(objectives, Measure | Nested | str) else objectives
    if not isinstance(listed, Iterable) or not (listed := list(listed)):
        raise InputError("Give a list of one or more objectives, such as [CVaR(0.1), CVaR(0.5)].")
    return listed


def _risk(mdp: MDP, result: Result, tolerance: float | None) -> float:
    objective = result.objective
    if isinstance(objective, MeanCVaR) and objective.weight < 1:
        return evaluate(mdp, result.policy, CVaR(objective.tail), tolerance=tolerance).value
    return result.value


def _means(mdp: MDP, results: list[Result], tolerance: float | None) -> list[tuple[float, float]]:
    """Bounds on each policy's mean. Policies that differ only in their opening budget are evaluated in one pass."""
    families: dict[int, list[Result]] = {}
    for result in results:
        families.setdefault(id(result.policy.decisions), []).append(result)
    means: dict[Result, tuple[float, float]] = {}
    wanted = answers.tolerance(mdp, tolerance, answers.TWO_DIGITS)
    for family in families.values():
        policy, openings = family[0].policy, [r.policy.budget.start for r in family if r.policy.budget]
        if not openings:
            means |= dict.fromkeys(family, evaluate(mdp, policy, Mean(), tolerance=tolerance).bounds)
            continue
        bounds = Budgeted(Chain.of(Binding(mdp, policy)), wanted, openings, mean_only=True).means()
        for result, (low, high) in zip(family, bounds.T, strict=True):
            means[result] = answers.result(mdp, Mean(), Plan(low, high), result.policy, wanted).bounds
    return [means[result] for result in results]
