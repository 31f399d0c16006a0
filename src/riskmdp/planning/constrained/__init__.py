"""The best mean return under limits on the risk of other totals."""

from riskmdp.planning.constrained.constraints import AtLeast, AtMost, Constraint, Infeasible

__all__ = ["AtLeast", "AtMost", "Constraint", "Infeasible"]
