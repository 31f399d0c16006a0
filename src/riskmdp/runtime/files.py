"""Writing files safely."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskmdp.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path with the same suffix to write to. It takes the place of `path` only once it is whole."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file. Give a file's name.")
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        draft.touch(target.stat().st_mode if target.exists() else 0o666)
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Check its folder.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _inert(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def write_csv(table: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Without the index. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.apply(lambda column: column if column.dtype.kind in "iufb" else column.astype(object).map(_inert))
    with replacing(path) as draft:
        safe.rename(columns=_inert).to_csv(draft, index=False, lineterminator="\n")
