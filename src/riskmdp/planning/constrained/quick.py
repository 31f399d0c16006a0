"""Planning with no certificate, for learners that plan hundreds of times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from riskmdp.measures.base import Measure
from riskmdp.model.mdp import MDP
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.constrained.columns import Column, Question
from riskmdp.planning.constrained.constraints import Constraint
from riskmdp.planning.constrained.criteria import criteria_for
from riskmdp.planning.constrained.generation import Generation
from riskmdp.planning.constrained.highest import Found, highest
from riskmdp.planning.constrained.resolution import Fineness, Resolution
from riskmdp.planning.constrained.scoring import Score, score
from riskmdp.planning.constrained.stages import Unrolling
from riskmdp.policies.policy import Policy

__all__ = ["Quick", "Score", "plan", "score"]


class Quick(NamedTuple):
    policy: Policy
    feasible: bool
    value: float
    levels: list[float]
    prices: list[float]
    warm: tuple[Question, ...]
    """Give this to the next call, on a model that is much the same."""


def plan(
    mdp: MDP,
    objective: Measure,
    constraints: Sequence[Constraint],
    totals: int = 256,
    warm: Sequence[Question] | None = None,
    tolerance: float = 1e-4,
) -> Quick:
    """A policy that meets the constraints, on about `totals` running totals, to a relative tolerance.

    A limit that cannot be met, given those before it, is lowered to just within reach.
    """
    criteria = criteria_for(mdp, objective, constraints)
    unrolling = Unrolling(mdp.process, criteria)
    cells = max(round(totals ** (1 / max(len(unrolling.tracked), 1))), 8)
    resolution = Resolution(unrolling, Fineness((cells,) * len(unrolling.tracked), tolerance), spare_work=1e6)
    model = (resolution.listed() if resolution.coarse else None) or resolution.gridded(bounded=False)
    pool: list[Column] = []

    def best(chosen: list[int], hints: Sequence[Question] = ()) -> Found:
        wanted = Tolerance(None, tolerance, criteria[chosen[0]].typical)
        return highest(Generation(model, criteria, chosen, wanted, pool), hints)

    every = list(range(len(criteria)))
    found = best(every, warm or ())
    feasible = found.plan is not None
    if not feasible:
        for index in every[1:]:
            nearest = best([index, *every[1:index]])
            if nearest.plan:
                reach = nearest.low - tolerance * criteria[index].typical
                criteria[index] = replace(criteria[index], limit=min(criteria[index].limit, reach))
                found = nearest
        found = again if (again := best(every)).plan else found
    chosen = found.plan
    assert chosen
    levels = [criterion.sign * chosen.level(index) for index, criterion in enumerate(criteria)]
    policy = model.policy(mdp, [model.table(column) for column in chosen.columns], chosen.weights)
    return Quick(policy, feasible, levels[0], levels[1:], list(chosen.question.prices[1:]), tuple(chosen.hints))
