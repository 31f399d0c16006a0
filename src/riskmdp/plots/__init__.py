"""Plots. Each takes Matplotlib axes, or makes its own, and returns them."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError('Plots need Matplotlib. In the riskmdp folder, run: pip install ".[plot]"')

from riskmdp.plots.returns import distribution

__all__ = ["distribution"]
