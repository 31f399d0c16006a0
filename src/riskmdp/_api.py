"""The public names."""

import riskmdp.worlds as worlds
from riskmdp.errors import InputError, NotConverged, TooLarge
from riskmdp.io import read
from riskmdp.measures.cvar import CVaR
from riskmdp.measures.mean import Mean
from riskmdp.measures.nested import Nested
from riskmdp.model.mdp import MDP
from riskmdp.planning.dispatch import distribution, evaluate, solve
from riskmdp.planning.results import Distribution, Result, Simulation
from riskmdp.planning.simulation import simulate
from riskmdp.policies.policy import Policy

__all__ = [
    "MDP", "CVaR", "Distribution", "InputError", "Mean", "Nested", "NotConverged", "Policy", "Result", "Simulation",
    "TooLarge", "distribution", "evaluate", "read", "simulate", "solve", "worlds",
]
