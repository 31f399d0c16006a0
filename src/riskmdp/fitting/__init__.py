"""Fitting risk attitudes to people's choices."""

from riskmdp.fitting.checks import Check
from riskmdp.fitting.comparison import Comparison, compare
from riskmdp.fitting.design import separation
from riskmdp.fitting.fits import Fit, FitWarning, fit
from riskmdp.fitting.likelihood import Likelihood
from riskmdp.fitting.recovery import Confusion, Recovery, confusion, recover
from riskmdp.fitting.simulation import Cohort, simulate
from riskmdp.fitting.twostep.model import TwoStep

__all__ = [
    "Check",
    "Cohort",
    "Comparison",
    "Confusion",
    "Fit",
    "FitWarning",
    "Likelihood",
    "Recovery",
    "TwoStep",
    "compare",
    "confusion",
    "fit",
    "recover",
    "separation",
    "simulate",
]
