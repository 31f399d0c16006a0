"""Which models there are for which tasks."""

from collections.abc import Mapping
from typing import Any

from riskmdp.errors import InputError
from riskmdp.fitting.known import model as known
from riskmdp.fitting.known.tasks import Tasks
from riskmdp.fitting.models import Model
from riskmdp.fitting.twostep import model as twostep
from riskmdp.model.labels import listing
from riskmdp.model.mdp import MDP


def is_two_step(task: Any) -> bool:
    return isinstance(task, twostep.TwoStep) or (
        isinstance(task, str) and task.lower() in ("two-step", "two_step", "twostep")
    )


def model_names(task: Any) -> tuple[str, ...]:
    return twostep.MODELS if is_two_step(task) else known.MODELS


def tasks_of(task: Any) -> Tasks:
    mdps = dict(task) if isinstance(task, Mapping) else {None: task}
    if not mdps or not all(isinstance(mdp, MDP) for mdp in mdps.values()):
        raise InputError(
            f"The task must be an MDP (from read, MDP.from_table or worlds), {{condition: MDP}} or 'two-step', not "
            f"{task!r:.60}."
        )
    if any(mdp.discount == 1 and mdp.horizon is None for mdp in mdps.values()):
        raise InputError("Fitting needs a discount below 1 or a horizon, so that every tail has values. Give one.")
    return Tasks(mdps)


def model_for(task: Any, name: str | None, stickiness: bool = False, bounds: Any = None, hold: Any = None) -> Model:
    """With no name, the nested model, or the two-step task's CVaR model."""
    tasks = None if is_two_step(task) else tasks_of(task)
    if name is not None and not (isinstance(name, str) and name in model_names(task)):
        raise InputError(f"There is no model {name!r} for this task. Use one of {listing(model_names(task))}.")
    if stickiness not in (True, False):
        raise InputError(
            f"stickiness must be True or False. To set its value, use hold={{'stickiness': {stickiness}}}."
        )
    if tasks is None:
        model: Model = twostep.TwoStepModel(twostep.TwoStep() if isinstance(task, str) else task, name or "cvar")
    else:
        model = known.Planner(tasks, name or "nested", stickiness)
    model.space = model.space.bounded(model.checked(bounds, "bounds"), model.checked(hold, "hold"))
    return model
