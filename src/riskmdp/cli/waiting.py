"""What standard error shows while the work goes on."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from riskmdp.runtime import progress

_QUIET_SECONDS = 1.0


class _CompilingNote(event.Listener):
    def __init__(self) -> None:
        self.said = False

    def on_start(self, happening: Any) -> None:
        # Numba also compiles small helpers of its own on every run.
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("riskmdp"):
            self.said = True
            print("riskmdp: compiling kernels, which takes some seconds the first time only.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


class _Bar:
    """Appears on a terminal once the work has taken a noticeable time."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.bar: Any = None

    def __call__(self, task: str, share: float) -> None:
        if self.bar is None and time.monotonic() - self.began > _QUIET_SECONDS:
            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # its default makes a semaphore, for processes that we do not have
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
            self.bar = tqdm(desc=task, total=1, bar_format=layout, leave=False, disable=None, miniters=0)
        if self.bar is not None:
            self.bar.set_description_str(task, refresh=False)
            self.bar.n = share
            self.bar.update(0)


@contextmanager
def patience() -> Iterator[None]:
    bar, interrupted = _Bar(), threading.Event()

    def interrupt(*_: Any) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    listens = threading.current_thread() is threading.main_thread()
    usual = signal.signal(signal.SIGINT, interrupt) if listens else None
    try:
        with progress.listening(bar), event.install_listener("numba:compile", _CompilingNote()):
            yield
    except Exception:
        if interrupted.is_set():  # a library may have turned Ctrl-C into another error
            raise KeyboardInterrupt from None
        raise
    finally:
        if listens:
            signal.signal(signal.SIGINT, usual)
        if bar.bar is not None:
            bar.bar.close()
