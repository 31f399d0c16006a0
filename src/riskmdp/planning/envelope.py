"""The lower of two piecewise linear functions, each a column per piece: where it begins, its height, slope and row."""

import numpy as np
from numba import int64, uint64

from riskmdp.runtime.jit import inlined, kernel

X, HEIGHT, SLOPE, ROW = range(4)


@inlined
def height_at(curve: np.ndarray, i: int, x: float) -> float:
    return curve[HEIGHT, i] + curve[SLOPE, i] * (x - curve[X, i])


@inlined
def _put(curve: np.ndarray, i: int, x: float, height: float, slope: float, row: float) -> None:
    curve[X, i], curve[HEIGHT, i], curve[SLOPE, i], curve[ROW, i] = x, height, slope, row


@kernel
def lower_envelope(
    held: np.ndarray, held_size: int, new: np.ndarray, new_size: int, row: int, lift: float, out: np.ndarray
) -> int:
    """The lower of `held` and `new + lift` at every budget; its length, or -1 if it may not fit."""
    if 2 * (held_size + new_size + 1) > out.shape[1]:
        return -1
    i = j = size = uint64(0)
    if held_size == 0:
        for j in range(uint64(new_size)):
            _put(out, j, new[X, j], new[HEIGHT, j] + lift, new[SLOPE, j], row)
        return new_size
    held[X, held_size] = new[X, new_size] = np.inf
    x, was_new = held[X, 0], False
    while x < np.inf:
        next_held, next_new = held[X, i + uint64(1)], new[X, j + uint64(1)]
        following = next_held if next_held < next_new else next_new
        held_height, new_height = height_at(held, i, x), height_at(new, j, x) + lift
        lead, gaining = held_height - new_height, held[SLOPE, i] - new[SLOPE, j]
        is_new, crossing = lead > 0, np.inf
        if (lead + gaining * (following - x) > 0) != is_new and following < np.inf:
            crossing = x - lead / gaining
            is_new ^= crossing <= x
        # Always written and only sometimes kept, as a branch here could not be predicted.
        if is_new:
            _put(out, size, x, new_height, new[SLOPE, j], row)
            size += uint64((not was_new) | (new[X, j] == x))
        else:
            _put(out, size, x, held_height, held[SLOPE, i], held[ROW, i])
            size += uint64(was_new | (held[X, i] == x))
        was_new = is_new
        if x < crossing < following:
            was_new = not is_new
            if was_new:
                _put(out, size, crossing, height_at(new, j, crossing) + lift, new[SLOPE, j], row)
            else:
                _put(out, size, crossing, height_at(held, i, crossing), held[SLOPE, i], held[ROW, i])
            size += uint64(1)
        x, i, j = following, i + uint64(next_held <= next_new), j + uint64(next_new <= next_held)
    return int64(size)
