"""Merging sorted runs, which is how successors' curves are laid over one another."""

import numpy as np
from numba import uint64

from riskmdp.runtime.jit import inlined, kernel


@inlined
def _merge(source: np.ndarray, target: np.ndarray, begin: int, middle: int, end: int) -> None:
    """Merge two sorted runs, from both ends at once while that is safe: each end waits on its own loads."""
    one = uint64(1)
    left, right, left_end, right_end = uint64(begin), uint64(middle), uint64(middle), uint64(end)
    front, back = left, right_end
    for _ in range(min(middle - begin, end - middle)):
        later = uint64(source[0, right] < source[0, left])
        taken = right if later else left
        target[0, front], target[1, front] = source[0, taken], source[1, taken]
        left, right, front = left + one - later, right + later, front + one
        earlier = uint64(source[0, left_end - one] > source[0, right_end - one])
        taken, back = (left_end if earlier else right_end) - one, back - one
        target[0, back], target[1, back] = source[0, taken], source[1, taken]
        left_end, right_end = left_end - earlier, right_end - one + earlier
    for out in range(front, back):
        later = uint64(left == left_end or (right < right_end and source[0, right] < source[0, left]))
        taken = right if later else left
        target[0, out], target[1, out] = source[0, taken], source[1, taken]
        left, right = left + one - later, right + later


@kernel
def merge_runs(buffers: np.ndarray, runs: np.ndarray, count: int, size: int) -> int:
    """Sort `buffers[0]`, whose rows are keys and payloads; returns which of the two buffers has the result.

    `runs` gives where each of `count` sorted runs begins, and needs two entries to spare.
    """
    current = 0
    while count > 1:
        runs[count] = runs[count + 1] = size
        for run in range(0, count, 2):
            _merge(buffers[current], buffers[1 - current], runs[run], runs[run + 1], runs[run + 2])
            runs[run // 2] = runs[run]
        current, count = 1 - current, (count + 1) // 2
    return current
