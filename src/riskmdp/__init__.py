"""Risk-averse planning and learning in finite Markov decision processes, with proven bounds."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, as Numba and pandas are slow to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
