from .grids import replay as replay
from .grids import transitions as transitions
from .grids import values as values
from .returns import distribution as distribution
