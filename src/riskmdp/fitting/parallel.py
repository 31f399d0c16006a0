"""Work on each participant, wherever joblib is set to run it."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib

from riskmdp.errors import count
from riskmdp.runtime import progress


def each(
    work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], workers: int | None, useful_threads: int, task: str
) -> list[Any]:
    """`work(*job)` for each job. Threads are only the preference: they start at once, and share the plans."""
    backend, configured = joblib.parallel.get_active_backend()
    on_threads = getattr(joblib.parallel.get_active_backend(prefer="threads")[0], "uses_threads", False)
    if workers is None:
        workers = configured or (min(useful_threads, joblib.cpu_count()) if on_threads else -1)
    elif workers != -1:
        workers = count("workers", workers)
    parallel = joblib.Parallel(
        min(workers, len(jobs)),
        prefer="threads",
        return_as="generator" if backend.supports_return_generator else "list",
    )
    results = []
    for result in parallel(joblib.delayed(work)(*job) for job in jobs):
        results.append(result)
        progress.report(task, len(results) / len(jobs))
    return results
