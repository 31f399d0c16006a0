"""The errors that riskmdp raises, and the checks on plain arguments that raise them."""

import math
from numbers import Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TooLarge(InputError):
    """Work that cannot fit in memory, or that is past a stated limit."""


class NotFinite(InputError):
    """An undiscounted total that is infinite, or undefined (`value` is NaN), because of a loop through `state`."""

    def __init__(self, message: str, state: Any = None, value: float = math.nan) -> None:
        super().__init__(message)
        self.state, self.value = state, value


class MissingExtra(ModuleNotFoundError):
    """An optional library is not installed. The message gives the command."""


class NotConverged(RuntimeError):
    """The gap could not be closed. `result` is the best answer found; its bounds still hold."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, hint: str = "") -> float:
    """`value` as a finite float from `low` to `high`."""
    if type(value) in (float, int) or (isinstance(value, Real) and not isinstance(value, bool)):
        converted = float(value)
        if math.isfinite(converted) and low <= converted <= high:
            return converted
    if high < math.inf:
        wanted = f"a number from {low:g} to {high:g}"
    else:
        wanted = "a finite number" + (f" of at least {low:g}" if low > -math.inf else "")
    raise InputError(f"{name} must be {wanted}, not {value!r}. {hint}".strip())


def count(name: str, value: Any, low: int = 1) -> int:
    """`value` as a whole number of at least `low`."""
    if not number(name, value, low).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)
