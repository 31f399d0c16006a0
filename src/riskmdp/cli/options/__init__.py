"""The options that verbs share."""

from riskmdp.cli.options.models import add_model, model, refuse_overwriting
from riskmdp.cli.options.objectives import add_accuracy, add_objective, objective
from riskmdp.cli.options.policies import add_policy, policy

__all__ = [
    "add_accuracy",
    "add_model",
    "add_objective",
    "add_policy",
    "model",
    "objective",
    "policy",
    "refuse_overwriting",
]
