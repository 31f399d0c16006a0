"""Which algorithm serves which objective."""

from collections.abc import Sequence
from typing import Any

from riskmdp.errors import InputError
from riskmdp.measures.base import Measure
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.entropic import Entropic
from riskmdp.measures.evar import EVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.mean_cvar import MeanCVaR
from riskmdp.measures.nested import Nested, Objective
from riskmdp.measures.oce import OCE
from riskmdp.measures.var import VaR
from riskmdp.model.process import Process
from riskmdp.planning import blends, nested
from riskmdp.planning.accuracy import Tolerance
from riskmdp.planning.entropic import Aversions
from riskmdp.planning.plans import Plan
from riskmdp.planning.thresholds import Thresholds

_WORST_CASE = (CVaR(0), VaR(0), EVaR(0), MeanCVaR(0, 1))


def simplest(process: Process, objective: Any) -> Objective:
    """An equal objective that is as easy as can be. One that no method serves is refused."""
    if isinstance(objective, Nested):
        return objective
    if not isinstance(objective, Measure):
        raise InputError(f"{objective!r} is no objective. Give a measure, such as CVaR(0.1), or Nested(measure).")
    if objective.neutral:
        return Nested(Mean())
    if objective in _WORST_CASE:
        if process.undiscounted and _can_retry_for_free(process):
            raise InputError(
                f"{objective!r} of the whole return is not supported where an undiscounted episode can gamble again "
                f"and again for free. Use a small tail, such as 0.001, or Nested({objective!r})."
            )
        return Nested(CVaR(0))
    if isinstance(objective, MeanCVaR) and objective.weight == 1:
        return CVaR(objective.tail)
    if type(objective) not in (CVaR, MeanCVaR, VaR, EVaR, Entropic, OCE) or getattr(objective, "tail", 1) == 0:
        raise InputError(f"{objective!r} of the whole return is not supported. Use Nested({objective!r}).")
    if process.undiscounted and isinstance(objective, MeanCVaR | VaR | OCE):
        raise InputError(
            f"{objective!r} of the whole return is not supported with discount 1 and no horizon. Give a horizon or a "
            f"discount below 1, or use CVaR, EVaR, Entropic or Nested({objective!r})."
        )
    return objective


def plans(
    process: Process, objectives: Sequence[Objective], wanted: Sequence[Tolerance], with_policy: bool
) -> list[Plan]:
    """A plan for each of the simplest objectives. Tails of CVaR share their curves, and tails of EVaR their search."""
    tolerances = dict(zip(objectives, wanted, strict=True))
    found: dict[Objective, Plan] = {}
    if tails := [objective for objective in tolerances if isinstance(objective, CVaR)]:
        shared = blends.plans(process, [measure.tail for measure in tails], 1.0, tolerances[tails[0]], with_policy)
        found |= dict(zip(tails, shared, strict=True))
    searches = {tolerance: Aversions(process, tolerance) for tolerance in wanted}
    for objective, tolerance in tolerances.items():
        if isinstance(objective, Nested):
            solver = nested.solve_with_best_mean if with_policy else nested.solve
            found[objective] = solver(process, objective.measure, tolerance).plan(process.horizon)
        elif isinstance(objective, Entropic):
            found[objective] = searches[tolerance].entropic(objective.aversion, tolerance)
        elif isinstance(objective, EVaR):
            found[objective] = searches[tolerance].evar(objective.tail)
        elif isinstance(objective, MeanCVaR):
            (found[objective],) = blends.plans(process, [objective.tail], objective.weight, tolerance, with_policy)
        elif isinstance(objective, VaR | OCE):
            found[objective] = Thresholds(process, objective, tolerance, with_policy).solve()
    return [found[objective] for objective in objectives]


def _can_retry_for_free(process: Process) -> bool:
    """If so, the nested worst case counts an endless run of bad luck, which has no chance of happening."""
    from riskmdp.planning import loops

    graph = process.graph
    return bool((loops.cyclic(process, graph.reward == 0) & (graph.probability < 1)).any())
