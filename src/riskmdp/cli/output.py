"""Printing a verb's report."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple


class Report(NamedTuple):
    """Only the form that is asked for gets made."""

    data: Callable[[], dict[str, Any]]
    lines: Callable[[], Iterable[str]]


def emit(report: Report, as_json: bool) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    lines = [json.dumps(report.data(), allow_nan=False)] if as_json else map(printable, report.lines())
    print("\n".join(lines), flush=True)


def printable(text: str) -> str:
    """Control characters in a user's labels are shown, not obeyed."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def facts(**named: object) -> list[str]:
    return [f"{name.replace('_', ' ').capitalize():<12}{value}" for name, value in named.items()]


def columns(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    cells = [[f"{c:.6g}" if isinstance(c, float) else printable(str(c)) for c in row] for row in (header, *rows)]
    layout = "  ".join(f"{{:{max(len(row[column]) for row in cells)}}}" for column in range(len(header)))
    return [layout.format(*row).rstrip() for row in cells]


def interval(low: float, high: float) -> str:
    """Rounded outward, so that what is printed still holds the truth."""
    size = max(abs(low), abs(high))
    digits = min(max(math.ceil(math.log10(size / (high - low))) + 2, 4), 10) if high > low else 10
    ends = (Context(digits, way).plus(Decimal(end)) for end, way in ((low, ROUND_FLOOR), (high, ROUND_CEILING)))
    return " to ".join(f"{float(end):.{digits}g}" for end in ends)


def records(table: Any) -> list[dict[str, Any]]:
    """A table's rows for JSON, which has no infinity or NaN."""
    from riskmdp.runtime import memory

    memory.require(150 * table.size, "A table this long, as JSON,", "Leave out --json.")
    cells = (
        [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in column]
        for column in table.to_dict("list").values()
    )
    names = list(table.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
