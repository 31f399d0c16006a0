"""Long work says how far it has come; whoever cares listens."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(task, share_done)` as the work inside this block goes on."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def quiet() -> AbstractContextManager[None]:
    """For work inside a larger task, whose own progress would only confuse."""
    return listening(lambda *_: None)


def report(task: str, share: float) -> None:
    if (listener := _listener.get()) is not None:
        listener(task, min(max(share, 0.0), 1.0))


def report_gap(task: str, first: float, now: float, wanted: float) -> None:
    """Gaps shrink geometrically, so their progress is measured in digits."""
    if 0 < wanted < now <= first < math.inf:
        report(task, math.log(first / now) / math.log(first / wanted))
