"""Gagne & Dayan's recursion over risk levels, its distortions, and the agents that they set beside it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
