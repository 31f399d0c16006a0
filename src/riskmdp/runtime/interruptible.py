"""Long calls into a library that does not hear Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Output = TypeVar("Output")

_NAME = "riskmdp-interruptible"


def call(work: Callable[..., Output], /, *arguments: Any, **named: Any) -> Output:
    """Wait for `work` on a thread of its own. If Ctrl-C ends the wait, it runs on and its result is dropped."""
    future: Future[Output] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments, **named))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_NAME, daemon=True).start()
    return future.result()


def running() -> bool:
    return any(thread.name == _NAME for thread in threading.enumerate())
