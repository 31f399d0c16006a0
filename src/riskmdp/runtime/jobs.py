"""Separate jobs, such as seeds or participants, wherever joblib is set to run them."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib

from riskmdp.errors import count
from riskmdp.runtime import progress


def each(
    work: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    task: str,
    workers: int | None = None,
    useful: int | None = None,
    prefer: str | None = None,
) -> list[Any]:
    """`work(*job)` for each job, in order.

    Unless the user has given `workers` or set joblib up, they run on at most `useful` processes, or on threads if
    those are what we `prefer`.
    """
    backend, configured = joblib.parallel.get_active_backend()
    set_up = backend is joblib.parallel.get_active_backend(prefer="threads")[0]  # a preference yields to a choice
    if workers is None:
        workers = configured or (-1 if set_up or useful is None else min(useful, joblib.cpu_count()))
    elif workers != -1:
        workers = count("workers", workers)
    parallel = joblib.Parallel(
        min(joblib.cpu_count() if workers == -1 and not set_up else workers, len(jobs)),
        prefer=prefer,
        mmap_mode="c",  # Numba would compile every kernel again for read-only arrays
        return_as="generator" if backend.supports_return_generator else "list",
    )
    results = []
    for result in parallel(joblib.delayed(work)(*job) for job in jobs):
        results.append(result)
        progress.report(task, len(results) / len(jobs))
    return results
