"""Checks on what a model is given beside its outcomes: its discount, horizon, start and terminal states."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError, TooLarge, count, number
from riskmdp.model import ragged
from riskmdp.model.chances import chances
from riskmdp.model.labels import Labels
from riskmdp.model.outcomes import Outcomes

LONGEST_HORIZON = 1_000_000


def checked_horizon(horizon: int | None) -> int | None:
    if horizon is not None and (horizon := count("horizon", horizon)) > LONGEST_HORIZON:
        raise TooLarge(f"The horizon may be at most {LONGEST_HORIZON:,}. Use a discount and no horizon.")
    return horizon


def timing(discount: float | None, horizon: int | None, outcomes: Outcomes) -> tuple[float, int | None]:
    horizon = checked_horizon(horizon)
    if outcomes.first_step is not None and horizon != (steps := int(outcomes.step.max()) + 1):
        raise InputError(
            f"The 'step' column runs from {outcomes.first_step} to {outcomes.first_step + steps - 1}, so "
            f"the horizon must be {steps}, not {horizon}. Give horizon={steps}, or change the table."
        )
    if discount is None and horizon is None:
        raise InputError("Give a discount (such as 0.9) or a horizon (a number of steps); neither is guessed.")
    discount = 1.0 if discount is None else number("discount", discount, 0, 1)
    return discount, horizon


def marked(states: Labels, terminal: Any) -> np.ndarray:
    marked = np.zeros(len(states), bool)
    if terminal is not None:
        single = isinstance(terminal, str) or not isinstance(terminal, Iterable)
        single |= isinstance(terminal, tuple) and states.get(terminal) >= 0
        marked[[states.code(label, "terminal state") for label in ([terminal] if single else terminal)]] = True
    return marked


def start_chances(states: Labels, start: Any, default: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(start, Mapping | pd.Series):
        return np.array([default if start is None else states.code(start, "start state")]), np.ones(1)
    codes = np.array([states.code(label, "start state") for label, _ in start.items()], np.int64)
    weights = chances([chance for _, chance in start.items()], "The start probabilities")
    weights, codes = ragged.pooled(weights[weights > 0], codes[weights > 0])
    return codes, weights


def among(terminal: Any) -> Callable[[Hashable], bool]:
    """Whether a state is among the terminal ones. A tuple may be one state or several."""
    listed = list(terminal) if isinstance(terminal, Iterable) and not isinstance(terminal, str) else []
    listed += [terminal] if terminal is not None and isinstance(terminal, Hashable) else []
    if not all(map(pd.api.types.is_hashable, listed)):
        raise InputError("Each terminal state must be hashable. Use tuples, not lists.")
    return set(listed).__contains__


def with_defaults(settings: dict[str, Any], start: Any = None, **timing: float) -> dict[str, Any]:
    """A built-in world's own discount or horizon stands only if neither is given."""
    timed = settings.get("discount") is not None or settings.get("horizon") is not None
    return settings | ({} if timed else timing) | ({"start": start} if settings.get("start") is None else {})
