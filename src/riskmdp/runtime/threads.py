"""One pool of threads for the kernels.

Numba's own `parallel=True` survives neither a fork nor calls from several threads; this does.
No result depends on how work is split.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numba

Item = TypeVar("Item")
Output = TypeVar("Output")

# Waking a thread costs about as much as visiting this many outcomes.
WORK_PER_THREAD = 60_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="riskmdp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def threads_for(work: float) -> int:
    return int(max(1, min(numba.config.NUMBA_NUM_THREADS, work // WORK_PER_THREAD)))


def each(function: Callable[[Item], Output], items: Sequence[Item], work: float) -> list[Output]:
    """`function` of each item, in order, on threads if `work` is worth it. Do not nest calls."""
    if threads_for(work) == 1:
        return [function(item) for item in items]
    others = [_pool().submit(function, item) for item in items[1:]]
    return [function(items[0]), *(other.result() for other in others)]


def split(function: Callable[[slice], Output], size: int, work: float) -> list[Output]:
    """`function` of slices that together cover `range(size)`."""
    parts = threads_for(work)
    edges = [size * part // parts for part in range(parts + 1)]
    return each(function, [slice(*pair) for pair in pairwise(edges)], work)
