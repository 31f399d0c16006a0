"""The best policy under limits on the risk of any totals. docs/constraints.md gives the method."""

from riskmdp.planning.constrained.constraints import AtLeast, AtMost, Constraint, Infeasible
from riskmdp.planning.constrained.results import ConstrainedResult, LimitFrontier
from riskmdp.planning.constrained.solving import solve, sweep

__all__ = ["AtLeast", "AtMost", "ConstrainedResult", "Constraint", "Infeasible", "LimitFrontier", "solve", "sweep"]
