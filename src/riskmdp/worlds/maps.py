"""Grid worlds from text that holds the map, its legend and its settings."""

import math
import re
from os import PathLike
from typing import Any

from riskmdp.errors import InputError
from riskmdp.model.labels import listing
from riskmdp.model.mdp import MDP
from riskmdp.model.sources import existing_file
from riskmdp.runtime import memory
from riskmdp.worlds.grid import Cell, compass, grid

_COMMENT = re.compile(r"(?:^|\s)//")
_SETTINGS = ("discount", "horizon", "intended", "reverse")
_MARKS = ("terminal", "start", "wall")


def read_map(path: str | PathLike[str], **settings: Any) -> MDP:
    """A grid world from a UTF-8 file; see `parse_map`."""
    file = existing_file(path)
    memory.require(20 * file.stat().st_size, f"The world in {file}", "Use a smaller map.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    return parse_map(text, **settings)


def parse_map(text: str, **settings: Any) -> MDP:
    """A grid world from the rows of a map, and lines such as these. `//` begins a comment.

        G = 3 terminal                           // a character: its reward, and terminal, start or wall
        intended = 0.9                           // with reverse, as for `compass`; also discount and horizon
        move left = left 0.9, stay 0.1           // actions of your own, in place of the compass

    Settings given here, as for `MDP`, take the place of the text's.
    """
    rows: list[str] = []
    entries: dict[str, Any] = {}
    for position, typed in enumerate(str(text).splitlines(), 1):
        line = _COMMENT.split(typed)[0].strip()
        name, *given = map(str.strip, re.split("[=:]", line, maxsplit=1))
        if not given:
            rows.append(line)
            continue
        try:
            key, value = _entry(name, re.split(r",?\s+|,(?=[A-Za-z])", given[0].lower()))
            if key in entries:
                raise InputError(f"{name!r} is given twice. Give it once.")
            if key == "/" and _COMMENT.search(str(text)):
                raise InputError("Two of these cells would begin a comment. Use another character.")
        except InputError as error:
            raise InputError(f"Line {position} ({line[:60]!r}): {error}") from None
        entries[key] = value
    legend = {key: cell for key, cell in entries.items() if len(key) == 1}
    moves = {key.removeprefix("move "): ways for key, ways in entries.items() if key.startswith("move ")}
    if moves and entries.keys() & {"intended", "reverse"}:
        raise InputError("The map has moves of its own, and also intended or reverse. Keep one or the other.")
    chosen = {name: entries.get(name) for name in ("discount", "horizon")}
    chosen |= {name: value for name, value in settings.items() if value is not None}
    return grid("\n".join(rows), legend, moves or compass(entries.get("intended", 1), entries.get("reverse")), **chosen)


def _entry(key: str, words: list[str]) -> tuple[str, Any]:
    if len(key) == 1:
        rewards = [_number(word, f" or one of {listing(_MARKS)}") for word in words if word not in _MARKS]
        if len(rewards) > 1:
            raise InputError("A cell has one reward. Write it like G = 3 terminal.")
        return key, Cell(sum(rewards), "terminal" in words, "start" in words or key == "S", "wall" in words)
    kind, *name = key.split() or [""]
    if kind.lower() == "move" and name:
        if len(words) % 2 or len(set(words[::2])) < len(words[::2]):
            raise InputError("Give each way once, with its chance, like move left = left 0.9, stay 0.1.")
        return f"move {' '.join(name)}", dict(zip(words[::2], map(_number, words[1::2]), strict=True))
    if key.lower() not in _SETTINGS:
        raise InputError(f"Before the = put one character of the map, 'move NAME', or one of {listing(_SETTINGS)}.")
    return key.lower(), _number(" ".join(words))


def _number(word: str, otherwise: str = "") -> float:
    try:
        if math.isfinite(value := float(word.replace("\N{MINUS SIGN}", "-"))):
            return value
    except ValueError:
        pass
    raise InputError(f"{word!r} is not a number{otherwise}. Write numbers like -2.5.")
