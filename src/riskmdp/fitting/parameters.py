"""A model's parameters, and the space that a fit searches."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riskmdp.errors import InputError, number
from riskmdp.model.labels import listing

Span = tuple[float, float]


@dataclass(frozen=True)
class Parameter:
    name: str
    bounds: Span
    """Where a fit searches by default. Equal bounds hold the parameter."""
    allowed: Span
    """What it can be at all."""
    typical: Span
    """What simulated participants have by default."""
    grid: int = 0
    """If the likelihood has kinks in it, the number of values to scan; otherwise 0."""
    logarithmic: bool = False
    jumps: bool = False
    """Whether the likelihood jumps as it changes."""

    def span(self, given: Any, role: str) -> Span:
        """A number or a pair of them, as a checked pair."""
        pair = tuple(given) if isinstance(given, tuple | list | np.ndarray) else (given, given)
        if len(pair) != 2:
            raise InputError(f"In {role}, give {self.name} a number or a pair (low, high), not {given!r}.")
        low, high = (number(self.name, end, *self.allowed) for end in pair)
        if low > high:
            raise InputError(f"In {role}, {self.name} runs from {low:g} down to {high:g}. Give the lower end first.")
        return low, high


@dataclass(frozen=True, eq=False)
class Space:
    """The parameters with their bounds.

    A search counts a rough parameter in steps of its grid. Halves of steps are exact in floating point, so all
    participants ask for the same tails and share their plans.
    """

    parameters: tuple[Parameter, ...]

    @classmethod
    def of(cls, parameters: Iterable[Parameter], held: Mapping[str, float]) -> "Space":
        """With some parameters held, in fits and in simulations."""
        spans = {name: (value, value) for name, value in held.items()}
        return cls(
            tuple(replace(p, bounds=spans[p.name], typical=spans[p.name]) if p.name in held else p for p in parameters)
        )

    def bounded(self, bounds: Mapping[str, Any], hold: Mapping[str, Any]) -> "Space":
        def narrowed(parameter: Parameter) -> Parameter:
            name = parameter.name
            given = number(name, hold[name], *parameter.allowed) if name in hold else bounds.get(name, parameter.bounds)
            return replace(parameter, bounds=parameter.span(given, "bounds"))

        return Space(tuple(map(narrowed, self.parameters)))

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([parameter.bounds for parameter in self.parameters], float).T.copy()

    @cached_property
    def free(self) -> np.ndarray:
        return self.bounds[0] < self.bounds[1]

    @cached_property
    def rough(self) -> np.ndarray:
        return self.free & np.array([parameter.grid > 0 for parameter in self.parameters])

    @cached_property
    def box(self) -> np.ndarray:
        """The bounds in a search's coordinates."""
        grids = np.array([(0, parameter.grid - 1) for parameter in self.parameters]).T
        return np.where(self.rough, grids, self.bounds)

    @cached_property
    def _scales(self) -> list[tuple[int, float, float, float, float]]:
        return [
            (axis, *each.bounds, each.grid - 1, _bend(*each.bounds) if each.logarithmic else 0.0)
            for axis, each in enumerate(self.parameters)
            if self.rough[axis]
        ]

    def natural(self, points: np.ndarray) -> np.ndarray:
        """Parameters from a search's coordinates."""
        values = points.copy()
        for axis, low, high, steps, bend in self._scales:
            share = points[..., axis] / steps
            share = np.expm1(bend * share) / np.expm1(bend) if bend else share
            values[..., axis] = (1 - share) * low + share * high
        return values

    def point(self, given: Mapping[str, Any]) -> np.ndarray:
        """Parameters given by name. Those that are held may be left out, and so may a lapse rate of 0."""
        needed = [name for name, free in zip(self.names, self.free, strict=True) if free and name != "lapse"]
        if absent := [name for name in needed if name not in given]:
            raise InputError(f"Give a value for {listing(absent)}.")
        return np.array([number(p.name, given.get(p.name, p.bounds[0]), *p.allowed) for p in self.parameters])


def _bend(low: float, high: float) -> float:
    return math.log(high / (low or high / 1000))
