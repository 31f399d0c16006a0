"""Refusing work that cannot fit."""

from pathlib import Path

import psutil

from riskmdp.errors import TooLarge

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ALWAYS_FITS = 50e6


def available() -> float:
    """Bytes that this process can still take, under the machine's, container's and process's limits."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        room.append(int(limit) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return float(min(room))


def require(size: float, work: str, remedy: str) -> None:
    if size > _ALWAYS_FITS and size > (room := available()):
        raise TooLarge(f"{work} needs about {size / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB is free. {remedy}")
