"""Tables in workbooks."""

from pathlib import Path
from typing import Any

import pandas as pd

from riskmdp.errors import InputError
from riskmdp.io.header import ROWS_SEARCHED, Wanted
from riskmdp.io.typed import cell_text
from riskmdp.model.labels import listing
from riskmdp.runtime import extras, interruptible, memory

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(file: Path, wanted: Wanted, sheet: str | None) -> tuple[list[str], pd.DataFrame]:
    """The header, and the rows below it with their columns numbered, from the one sheet that holds the table."""
    sheets = interruptible.call(_sheets, file)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{file} has no sheet {sheet!r} with cells in it. Use one of {listing(sheets)}.")
    if not sheets:
        raise InputError(f"{file} is empty. It needs a header and then its rows.")
    headers = {name: _find_header(rows, wanted) for name, rows in sheets.items() if sheet in (None, name)}
    found = {name: wanted.fit(header)[0] for name, (_, header) in headers.items()}
    best = [name for name in found if found[name] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise InputError(
            f"The sheets {listing(best)} of {file} each hold such a table. Name one, as in sheet={best[0]!r} "
            f"(--sheet on the command line), or save it alone."
        )
    above, header = headers[best[0]]
    rows = sheets[best[0]][above + 1 :]
    frame = pd.DataFrame(rows, pd.RangeIndex(above + 2, above + 2 + len(rows), name="row"), range(len(header)), object)
    return header, frame.mask(frame == "").infer_objects()


def _sheets(file: Path) -> dict[str, list[list[object]]]:
    extras.require("python_calamine", "excel")
    from python_calamine import CalamineError, CalamineWorkbook

    memory.require(100 * file.stat().st_size, f"Reading {file}", "Save it as CSV.")
    try:
        with CalamineWorkbook.from_path(file) as book:
            sheets = {name: _cells(book, name, file.suffix.lower() != ".ods") for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{file} cannot be read as a workbook ({error}). Save it again without a password or, if it is text, "
            f"end its name in .csv."
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _cells(book: Any, name: str, merges: bool) -> list[list[object]]:
    """A cell that is merged down over several rows counts for each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _find_header(rows: list[list[object]], wanted: Wanted) -> tuple[int, list[str]]:
    texts = (list(map(cell_text, row)) for row in rows[:ROWS_SEARCHED])
    return max(enumerate(texts), key=lambda found: wanted.fit(found[1]))
