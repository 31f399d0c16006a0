"""Figures 1 to 7 of Gagne & Dayan, "Peril, prudence and planning as risk, avoidance and worry"."""

from pathlib import Path

from riskmdp.papers.peril.comparison import comparison
from riskmdp.papers.peril.figures import FIGURES
from riskmdp.papers.peril.results import Results
from riskmdp.papers.peril.tables import tables
from riskmdp.plots import style
from riskmdp.runtime import files, progress


def reproduce(folder: Path) -> list[Path]:
    """Write the figures, the numbers behind them and a table of ours against the paper's. Returns the files."""
    results, written = Results(), []
    for done, draw in enumerate(FIGURES, 1):
        style.save(draw(results), path := folder / f"figure{done}.png")
        written.append(path)
        progress.report("Drawing", done / len(FIGURES))
    for name, table in (tables(results) | {"comparison": comparison(results)}).items():
        files.write_csv(table, path := folder / f"{name}.csv")
        written.append(path)
    return written
