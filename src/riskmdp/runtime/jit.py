"""How kernels are compiled: on first use, cached on disk where possible, and run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba


def _compile(function: Callable[..., Any], cached: bool = True, **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=cached, **options)(function)
    except RuntimeError:  # nowhere to write, or no source file, as at a prompt
        return numba.njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays, and so is spared reference counting."""
    return _compile(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel so short that calling it would cost more than its work."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating(function: Callable[..., Any], cached: bool = True) -> Any:
    """A kernel that may make arrays."""
    return _compile(function, cached, _nrt=True)
