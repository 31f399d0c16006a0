"""Risk-averse planning in finite Markov decision processes, with proven bounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskmdp._api import *  # noqa: F403


# Numba and pandas take most of a second to import, which `riskmdp --help` should not pay.
def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        api = import_module("riskmdp._api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'riskmdp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
