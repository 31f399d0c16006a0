"""Which column of a table of trials is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from riskmdp.errors import InputError
from riskmdp.model.columns import bare
from riskmdp.model.labels import listing

_OTHER_SPELLINGS = {
    "participant": ("subjid", "subject", "subjectid", "participantid", "subj"),
    "action": ("choice",),
    "episode": ("game", "round"),
}


def _letters(name: Any) -> str:
    """Experiment software decorates names, as in `Participant #` and `reward ($)`. A prime still counts."""
    return re.sub(r"[^\w'\u2019\u2032]", "", bare(name))


@dataclass(frozen=True)
class Layout:
    """The columns of a kind of task."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]

    def roles(self, header: list[Any], columns: Mapping[str, str]) -> list[str]:
        """Our name for each column, or "". A name that the user maps comes first, then ours, then other spellings."""
        names = list(map(_letters, header))
        role_of = {_letters(theirs): ours for ours, theirs in columns.items()}
        for role in (*self.required, *self.optional):
            spellings = (_letters(role), *_OTHER_SPELLINGS.get(role, ()))
            if role not in columns and (found := [name for name in spellings if name in names and name not in role_of]):
                role_of[found[0]] = role
        return [role_of.get(name, "") for name in names]

    def mapping(self, columns: Any) -> dict[str, str]:
        if not isinstance(columns, Mapping | None):
            raise InputError(f"Give columns as {{our name: yours}}, not {columns!r}.")
        given, ours = dict(columns or {}), (*self.required, *self.optional)
        if not set(given) <= set(ours) and set(given.values()) <= set(ours):  # the direction of DataFrame.rename
            return {name: theirs for theirs, name in given.items()}
        if unknown := [name for name in given if name not in ours]:
            raise InputError(f"The trials have no role {listing(unknown)} to map a column to. Use {listing(ours, 12)}.")
        return given
