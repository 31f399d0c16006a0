"""Kernels that thin a profile to few pieces, on one side of it. Unlike a shortfall curve, it may jump."""

from typing import TYPE_CHECKING, Any

import numpy as np

from riskmdp.planning.envelope import HEIGHT, SLOPE, X, height_at
from riskmdp.runtime.jit import inlined, kernel

if TYPE_CHECKING:
    from riskmdp.planning.profiles import Backup


@inlined
def leeway(width: float, height: Any, scale: float) -> Any:
    """A loss far above `scale` can matter only through a tiny chance, so it may stray by ever more of itself."""
    times = np.maximum(height, 0.0) / scale
    return np.minimum(width * times * (1 + np.log1p(times) ** 2 / 4), np.maximum(height, 0.0) / 4)


@inlined
def _room(backup: "Backup", width: float, height: float, slope: float) -> float:
    """How far a profile may stray. A chance of 0 or 1 stays as it is, since a quantile can hang on that."""
    if not backup.chance:
        more = leeway(width, height, backup.scale) if height > backup.scale else 0.0
        return backup.side * (width * (backup.tail + min(abs(slope), 1.0)) + more)
    room = width * np.sqrt(abs(height * (backup.tail + height) * (1 - height)))
    return (
        min(room, max(1 - height, 0.0)) + 1e-15 * height
        if backup.side > 0
        else -min(room + 1e-15 * height, abs(height))
    )


@inlined
def _plateau(exact: np.ndarray, piece: int, backup: "Backup") -> bool:
    """A long stretch at one chance is kept as it is, since the tail may be just that chance."""
    length = exact[X, piece + 1] - exact[X, piece]
    return length > backup.plateau * backup.shift and abs(exact[SLOPE, piece]) * length < 1e-13


@kernel
def thin(exact: np.ndarray, count: int, backup: "Backup", width: float, out: np.ndarray, filled: int) -> int:
    """Cover runs of pieces with single ones that stray to one side only, and return where they end."""
    begin = 0
    while begin < count:
        x, slope = exact[X, begin], exact[SLOPE, begin]
        height = exact[HEIGHT, begin] + (
            0.0 if _plateau(exact, begin, backup) else _room(backup, width, exact[HEIGHT, begin], slope) / 2
        )
        least, most = (-np.inf, np.inf) if backup.linear else (0.0, 0.0)
        end = begin
        while end < count:
            low, high = least, most
            for point in range(max(end, begin + 1), end + 2):
                true = height_at(exact, end, exact[X, point])
                room = 0.0 if _plateau(exact, end, backup) else _room(backup, width, true, exact[SLOPE, end])
                rise, inverse = true - height, 1 / (exact[X, point] - x)
                low, high = max(low, (rise + min(room, 0.0)) * inverse), min(high, (rise + max(room, 0.0)) * inverse)
            if low > high and end > begin:
                break
            least, most, end = low, high, end + 1
        if end == begin + 1 or least > most:
            height, end = exact[HEIGHT, begin], begin + 1
        else:
            slope = least if backup.side > 0 else most
            spare = np.inf
            for piece in range(begin, end):
                for point in range(piece, piece + 2):
                    apart = height + slope * (exact[X, point] - x) - height_at(exact, piece, exact[X, point])
                    spare = min(spare, backup.side * apart)
            height -= backup.side * spare
        out[X, filled], out[HEIGHT, filled], out[SLOPE, filled] = x, height, slope
        filled, begin = filled + 1, end
    return filled
