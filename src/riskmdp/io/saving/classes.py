"""The classes that a saved file may name. A file never chooses what is imported."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

from riskmdp import measures, policies
from riskmdp.measures.base import Measure
from riskmdp.measures.nested import Nested
from riskmdp.planning.constrained import AtLeast, AtMost
from riskmdp.planning.results import Distribution, Result
from riskmdp.policies.modes import Modes
from riskmdp.policies.policy import Policy
from riskmdp.policies.stepping import Budget, Decisions


class Unreadable(Exception):
    """A sound file that needs something that is not here."""


@dataclass(frozen=True)
class Described:
    """Stands in for a measure that holds a function, such as OCE, since a file holds no code."""

    text: str

    def __repr__(self) -> str:
        return self.text


FAMILIES = (Policy, Decisions, Budget, Modes, Result, Distribution, Measure, Nested, AtLeast, AtMost, Described)
# Each of our measures and memory rules joins its family as its file is imported.
for _package in (measures, policies):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        import_module(_module.name)


def name_of(kind: type) -> str:
    """Our classes go by their bare names, so that they can move between modules."""
    return kind.__name__ if kind.__module__.startswith("riskmdp.") else f"{kind.__module__}.{kind.__qualname__}"


def named(name: str) -> type:
    # The last is the latest, where a notebook has defined a class twice.
    if found := [kind for family in FAMILIES for kind in _with_subclasses(family) if name_of(kind) == name]:
        return found[-1]
    raise Unreadable(f"holds a {name!r}, which is not defined. Import the module that defines it, or upgrade riskmdp.")


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclass: type
    for subclass in type.__subclasses__(kind):
        yield from _with_subclasses(subclass)
