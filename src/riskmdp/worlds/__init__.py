"""Built-in models, and the builder for grid worlds of your own."""

from riskmdp.worlds.grid import Cell, compass, grid
from riskmdp.worlds.navigation import navigation
from riskmdp.worlds.peril import cliff, line, pit

BUILT_IN = {world.__name__: world for world in (line, cliff, pit, navigation)}

__all__ = ["BUILT_IN", "Cell", "cliff", "compass", "grid", "line", "navigation", "pit"]
