"""Learning from episodes, within limits on risk."""

from riskmdp.learning.experiment import learn
from riskmdp.learning.primal_dual import PrimalDual
from riskmdp.learning.protocol import Learner, Mixture, Plan, Step, Steps, Task
from riskmdp.learning.results import Learning
from riskmdp.learning.sampling import MeanConstrained, PosteriorSampling, Unconstrained

__all__ = [
    "Learner",
    "Learning",
    "MeanConstrained",
    "Mixture",
    "Plan",
    "PosteriorSampling",
    "PrimalDual",
    "Step",
    "Steps",
    "Task",
    "Unconstrained",
    "learn",
]
