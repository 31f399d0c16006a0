"""Counts in words."""


def counted(count: int, noun: str) -> str:
    """As in "1 state" and "1,200 states"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def left_out(count: int, noun: str, whole: str = "") -> list[str]:
    """The line under a table that was cut short, if it was. `whole` is what gives all of it."""
    if count <= 0:
        return []
    remedy = f"; {whole} gives them all" if whole else ""
    return [f"... and {counted(count, f'more {noun}')}{remedy}."]
