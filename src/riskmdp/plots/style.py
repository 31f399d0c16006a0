"""What all plots share."""

from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from riskmdp.errors import InputError
from riskmdp.runtime import files

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE)


def axes(ax: Any = None, size: tuple[float, float] = (5, 3)) -> Any:
    """The axes given, or new ones, without their top and right edges."""
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def save(figure: Any, path: str | PathLike[str], cropped: bool = False) -> None:
    """Write a figure in the format that its suffix names, and close it."""
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"Cannot tell a picture's format from {str(path)!r}. End it in .png, .pdf or .svg.")
    with files.replacing(path) as draft:
        figure.savefig(draft, dpi=200, bbox_inches="tight" if cropped else None)
    plt.close(figure)
