"""Work on each participant, wherever joblib is set to run it."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib

from riskmdp.errors import count
from riskmdp.runtime import progress


def each(work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], workers: int | None, task: str) -> list[Any]:
    """`work(*job)` for each job. Threads are only the preference: they start at once, and share the plans."""
    backend, configured = joblib.parallel.get_active_backend(prefer="threads")
    parallel = joblib.Parallel(
        n_jobs=count("workers", workers) if workers not in (None, -1) else workers or configured or -1,
        prefer="threads",
        return_as="generator" if backend.supports_return_generator else "list",
    )
    results = []
    for result in parallel(joblib.delayed(work)(*job) for job in jobs):
        results.append(result)
        progress.report(task, len(results) / len(jobs))
    return results
