"""Gymnasium's finite spaces as labels."""

import math
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from riskmdp.errors import InputError
from riskmdp.runtime import memory


def label(value: Any) -> Hashable:
    """An observation or action as a label: a whole number, or a tuple of them."""
    if type(value) is int:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(label, value)) if isinstance(value, tuple | list) else value


def space_labels(space: Any, kind: str) -> list[Hashable]:
    """Every member of a Discrete, MultiDiscrete or Tuple space, as a label. Messages call it the `kind` space."""
    if isinstance(space, spaces.Discrete):
        memory.require(100 * int(space.n), f"Listing the {kind} space", "Use a smaller one.")
        return list(range(space.start, space.start + space.n))
    if not isinstance(space, spaces.Tuple) and not (isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1):
        raise InputError(
            f"The {kind} space is {space}, which is not a finite list. Wrap the environment so that it is "
            f"Discrete, MultiDiscrete or a Tuple of these."
        )
    parts = [space_labels(space[position], kind) for position in range(len(space))]
    memory.require(200 * math.prod(map(len, parts)), f"Listing the {kind} space", "Use a smaller one.")
    return list(product(*parts))
