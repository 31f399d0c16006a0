"""Built-in models, and the builders for grid worlds of your own."""

from riskmdp.worlds.grid import Cell, compass, grid
from riskmdp.worlds.maps import parse_map, read_map
from riskmdp.worlds.navigation import navigation
from riskmdp.worlds.peril import cliff, line, pit
from riskmdp.worlds.slides import slides

BUILT_IN = {world.__name__: world for world in (line, cliff, pit, navigation, slides)}

__all__ = [
    "BUILT_IN",
    "Cell",
    "cliff",
    "compass",
    "grid",
    "line",
    "navigation",
    "parse_map",
    "pit",
    "read_map",
    "slides",
]
