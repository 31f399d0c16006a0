"""Objects as JSON, with their arrays of numbers set aside."""

import math
from collections.abc import Mapping
from dataclasses import fields
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io.saving import classes
from riskmdp.measures.base import Measure
from riskmdp.model.fingerprint import Fingerprint
from riskmdp.model.labels import Labels, spell


def plain(label: Any) -> Any:
    """A label made of text, numbers, tuples and sets. Any other object gives way to its spelling."""
    if label is None or type(label) in (str, int, float, bool):
        return label
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if isinstance(label, frozenset):
        return frozenset(map(plain, label))
    if isinstance(label, Enum) and isinstance(label, int | str):
        return label.value
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else spell(label)


def _entries(labels: pd.Index) -> np.ndarray:
    """Dates stay as the user has them, since NumPy's print in another way."""
    return labels.to_numpy(object if labels.dtype.kind in "mM" else None)


class Encoder:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(plain(value))
            case float() if not math.isfinite(value):
                return {"type": "float", "text": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case _ if isinstance(value, classes.FAMILIES):
                return self._record(value)
            case list():
                return list(map(self.encode, value))
            case tuple() | frozenset():
                return {"type": "tuple" if isinstance(value, tuple) else "set", "items": self.encode(list(value))}
            case Mapping():
                return {"type": "dict", "items": self.encode([[plain(key), item] for key, item in value.items()])}
            case Fingerprint():
                return {"type": "fingerprint", "text": str(value)}
            case np.ndarray():
                return self._array(value)
            case Labels():
                return {"type": "labels", "kind": value.kind, "index": self.encode(value.index)}
            case pd.Index():
                levels = [self._array(_entries(value.get_level_values(level))) for level in range(value.nlevels)]
                return {"type": "index", "names": self.encode(list(value.names)), "levels": levels}
            case pd.Series():
                parts = {"name": plain(value.name), "index": value.index, "values": value.to_numpy()}
                return {"type": "series"} | {name: self.encode(part) for name, part in parts.items()}
            case pd.DataFrame():
                columns = [column.to_numpy() for _, column in value.items()]
                parts = {"header": value.columns, "index": value.index, "columns": columns}
                return {"type": "table"} | {name: self.encode(part) for name, part in parts.items()}
        raise InputError(
            f"A {type(value).__name__} cannot be saved. Keep to arrays, numbers, text and tuples of these."
        )

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in "biuf":
            items = [item if isinstance(item, classes.FAMILIES) else plain(item) for item in array.flat]
            return {"type": "objects", "shape": array.shape, "items": self.encode(items)}
        member, kind = f"arrays/{len(self.members)}", array.dtype.newbyteorder("<")
        self.members[member] = array.astype(kind, copy=False).tobytes()
        return {"type": "array", "dtype": kind.str, "shape": array.shape, "member": member}

    def _record(self, record: Any) -> Any:
        names = record._fields if isinstance(record, tuple) else [part.name for part in fields(record) if part.init]  # type: ignore[attr-defined]
        parts = {name: getattr(record, name) for name in names}
        if isinstance(record, Measure) and any(map(callable, parts.values())):
            return self._record(classes.Described(repr(record)))
        encoded = {name: self.encode(part) for name, part in parts.items()}
        return {"type": "record", "class": classes.name_of(type(record)), "fields": encoded}
