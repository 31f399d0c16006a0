"""Replay: planning one update at a time, in the order that helps the start most."""

from riskmdp.replays.results import Replay
from riskmdp.replays.run import METHODS, replay

__all__ = ["METHODS", "Replay", "replay"]
