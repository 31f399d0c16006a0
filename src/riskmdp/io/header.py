"""Finding a table's header, and the columns of labels in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Roles = Callable[[list[str]], list[str]]

ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Wanted:
    """The columns of labels that a reader expects. `roles` gives our names for a header's cells."""

    roles: Roles
    groups: Sequence[Sequence[str]]

    def positions(self, header: list[str]) -> list[list[int]]:
        """The columns of each group."""
        names = self.roles(header)
        return [[position for position, name in enumerate(names) if name in group] for group in self.groups]

    def labels(self, header: list[str]) -> list[int]:
        return [position for group in self.positions(header) for position in group]

    def fit(self, row: list[str]) -> tuple[int, int]:
        """How much a row looks like the header, and not like a title above it: greater is better."""
        wanted = {role for group in self.groups for role in group}
        return len(wanted & set(self.roles(row))), sum(bool(cell.strip()) for cell in row)
