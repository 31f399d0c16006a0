"""Numbers and flags from a table's cells, as people type them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from riskmdp.errors import InputError

Locate = Callable[[int], str]

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", ""), False),
}
_MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[,.]\d{3}"
_USUALLY_ENOUGH = 1000


def _texts(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str).str.strip()


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iufb"


def uses_decimal_commas(columns: list[pd.Series]) -> bool:
    """Whether some cell, such as 0,25, can only be read with a decimal comma."""
    worded = [column for column in columns if not _is_numeric(column)]
    return any(
        (text.str.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?\s*%?") & ~text.str.fullmatch(_MAYBE_THOUSANDS)).any()
        for rows in (slice(_USUALLY_ENOUGH), slice(_USUALLY_ENOUGH, None))
        for text in (_texts(column.iloc[rows].drop_duplicates()) for column in worded)
    )


def _number(text: str, decimal_comma: bool) -> float:
    text = text.replace("\N{MINUS SIGN}", "-")
    if decimal_comma:
        text = text.replace(",", ".")
    if "_" in text:  # float() would skip it
        raise ValueError(text)
    if text.endswith("%"):
        return float(text[:-1]) / 100
    top, slash, bottom = text.partition("/")
    return float(top) / float(bottom) if slash else float(text or "nan")


def numbers(column: pd.Series, name: str, locate: Locate, decimal_comma: bool) -> np.ndarray:
    """Floats, with NaN for empty cells. Fractions (1/3) and percentages (90%) count as numbers."""
    if _is_numeric(column):
        return column.to_numpy(float, na_value=np.nan, copy=True)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = _texts(pd.Series(distinct))
    unclear = texts.str.fullmatch(_MAYBE_THOUSANDS) & texts.str.contains("." if decimal_comma else ",", regex=False)
    plain = texts.str.replace(",", ".") if decimal_comma else texts
    values = pd.to_numeric(plain.mask(unclear), errors="coerce").to_numpy(float, copy=True)
    rest = np.flatnonzero(np.isnan(values))
    for code, text, ambiguous in zip(rest, texts.iloc[rest].tolist(), unclear.iloc[rest].tolist(), strict=True):
        if not ambiguous:
            try:
                values[code] = _number(text, decimal_comma)
                continue
            except (ValueError, ZeroDivisionError):
                pass
        problem = "may hold a decimal mark or a thousands separator" if ambiguous else "is not a number"
        raise InputError(
            f"The {name} {text!r} in {locate(int(np.argmax(codes == code)))} {problem}. "
            f"Write it like 1234.5, with no unit or thousands separator."
        )
    return values[codes]


def flags(column: pd.Series, name: str, locate: Locate) -> np.ndarray:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = _texts(pd.Series(distinct))
    for code, text in enumerate(texts):
        if text.lower() not in _FLAGS:
            where = locate(int(np.argmax(codes == code)))
            raise InputError(f"The {name} flag in {where} is {text!r}. Use true or false, or 1 or 0.")
    return np.array([_FLAGS[text.lower()] for text in texts], bool)[codes]
