"""Objects from what `encoding` made of them."""

from collections.abc import Callable
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
import pandas as pd

from riskmdp.io.saving import classes
from riskmdp.io.saving.checks import require
from riskmdp.model.fingerprint import Fingerprint
from riskmdp.model.labels import Labels

_NUMBERS = {np.dtype(code).newbyteorder("<").str for code in "?bhiqBHIQefd"}


def decode(node: Any, read: Callable[[str], bytes]) -> Any:
    """`read` gives the bytes of one of the archive's members."""
    if isinstance(node, list):
        return [decode(item, read) for item in node]
    if not isinstance(node, dict):
        return node

    def part(name: str) -> Any:
        return decode(node[name], read)

    match node["type"]:
        case "float":
            return float(node["text"])
        case "tuple":
            return tuple(part("items"))
        case "set":
            return frozenset(part("items"))
        case "dict":
            return dict(part("items"))
        case "fingerprint":
            return Fingerprint(str(node["text"]))
        case "array":
            require(node["dtype"] in _NUMBERS, "an array is not of numbers")
            return np.frombuffer(read(node["member"]), node["dtype"]).reshape(node["shape"]).copy()
        case "objects":
            return np.fromiter(part("items"), object).reshape(node["shape"])
        case "labels":
            return Labels(part("index"), node["kind"])
        case "index":
            return _index(part("levels"), part("names"))
        case "series":
            return pd.Series(part("values"), part("index"), name=part("name"))
        case "table":
            return pd.DataFrame(dict(enumerate(part("columns"))), part("index")).set_axis(part("header"), axis=1)
        case "record":
            return _record(node["class"], {name: decode(field, read) for name, field in node["fields"].items()})
    raise ValueError(f"unknown type {node['type']!r}")


def _index(levels: list[np.ndarray], names: list[Any]) -> pd.Index:
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype, name=names[0], tupleize_cols=False)


def _record(name: str, parts: dict[str, Any]) -> Any:
    kind = classes.named(name)
    # A constraint insists on a real measure, which a description is not.
    if issubclass(kind, classes.Nested | classes.AtLeast | classes.AtMost) and isinstance(
        parts["measure"], classes.Described
    ):
        return classes.Described(f"{name}({', '.join(repr(part) for part in parts.values() if part is not None)})")
    declared = {field: hint for base in kind.__mro__[::-1] for field, hint in _annotations(base).items()}
    for field, value in parts.items():
        require(_fits(value, declared.get(field)), f"the {field} of its {name} is a {type(value).__name__}")
    return kind(**parts)


def _annotations(kind: type) -> dict[str, Any]:
    return {} if kind in (object, tuple) else getattr(kind, "__annotations__", {})


def _fits(value: Any, hint: Any) -> bool:
    """Whether a value is of its declared class, as far as that is plain to see."""
    if isinstance(hint, UnionType):
        return any(_fits(value, option) for option in get_args(hint))
    kind = get_origin(hint) or hint
    if not isinstance(kind, type) or kind is Any or isinstance(value, classes.Described):
        return True
    return isinstance(value, int | float if kind is float else kind)
