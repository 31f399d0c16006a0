"""Plots. Each takes Matplotlib axes, or makes its own, and returns them."""

import lazy_loader

from riskmdp.runtime import extras

extras.require("matplotlib", "plot")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
