"""How close the bounds must be."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

# The relative error allowed for floating-point arithmetic in one backup.
ROUNDING = 16 * 2.0**-53
# Stand-ins for infinity that measures can do arithmetic on. A chance of ruin outweighs any chance of riches.
RUIN, RICHES = -1e200, 1e150
# Anything larger than this came from one of those.
INFINITE = 1e120


def corridor_widths(influence: np.ndarray) -> np.ndarray:
    """How far each curve may stray, relatively, given how much its errors matter at the start.

    Knots grow as width^(-1/2), so this power gives the least error for the work.
    """
    return np.maximum(influence, 1e-9) ** (-2 / 3)


@dataclass(frozen=True)
class Tolerance:
    """An absolute gap, or else a share of the larger of the value and a typical reward."""

    absolute: float | None
    relative: float
    typical_reward: float

    def allowed(self, low: Any, high: Any) -> Any:
        """For bounds, or for arrays of them."""
        if self.absolute is not None:
            return self.absolute
        greater: Any = np.maximum if isinstance(low, np.ndarray) else max
        return self.relative * greater(greater(low, -high), self.typical_reward)

    def met(self, low: float, high: float) -> bool:
        return high - low <= self.allowed(low, high) and high - low < INFINITE

    def times(self, factor: float) -> "Tolerance":
        absolute = None if self.absolute is None else self.absolute * factor
        return replace(self, absolute=absolute, relative=self.relative * factor)
