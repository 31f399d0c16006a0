"""Which of a table's columns is which."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from riskmdp.errors import InputError
from riskmdp.model.labels import listing

_SPELLINGS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("nextstate", "idstateto"),
    "probability": ("probability", "prob"),
    "reward": ("reward", "rewards"),
    "cost": ("cost", "costs"),
    "terminal": ("terminal", "terminated", "done", "isterminal"),
    "step": ("step",),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
LABELS = ("state", "action", "next_state")


def bare(name: Any) -> str:
    """What counts of a column's name. Other marks stay, since s and s' are two columns."""
    return re.sub(r"[\s_.-]", "", str(name)).casefold()


def roles(header: Iterable[Any], columns: Mapping[str, str] | None) -> list[str]:
    """Our name for each column, or its own if it has no set role. `columns` maps ours to the user's."""
    given = dict(columns or {})
    if not all(bare(ours) in _ROLES for ours in given) and all(bare(x) in _ROLES for x in given.values()):
        given = {ours: theirs for theirs, ours in given.items()}  # the direction of DataFrame.rename
    mapped = {bare(theirs): _ROLES.get(bare(ours), ours) for ours, theirs in given.items()}

    def role(name: Any) -> str:
        if bare(name) in mapped:
            return mapped[bare(name)]
        usual = _ROLES.get(bare(name), str(name).strip())
        return f"{usual}_unused" if usual in mapped.values() else usual

    return [role(name) for name in header]


def missing(names: list[str]) -> list[str]:
    absent = [name for name in (*LABELS, "probability") if name not in names]
    return absent if {"reward", "cost"} & set(names) else [*absent, "reward"]


def checked_roles(header: list[Any], columns: Mapping[str, str] | None) -> list[str]:
    names = roles(header, columns)
    present = {bare(name) for name in header}
    for ours, theirs in (columns or {}).items():
        if bare(theirs) not in present and not (bare(ours) in present and bare(theirs) in _ROLES):
            raise InputError(f"There is no column {theirs!r} to use as {ours!r}. Found {listing(header, 20)}.")
    if absent := missing(names):
        raise InputError(
            f"The table has no column for {listing(absent)}; it has {listing(header, 20)}. Add it, or say "
            f"which it is: columns={{{absent[0]!r}: 'your name'}} (--column {absent[0]}=NAME on the command line)."
        )
    for name in names:
        if name and names.count(name) > 1:
            twins = [theirs for theirs, ours in zip(header, names, strict=True) if ours == name]
            raise InputError(f"The columns {listing(twins)} both stand for {name!r}. Keep one.")
    return names
