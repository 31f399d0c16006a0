"""A risk level held in memory."""

from typing import Any


def adjusted(level: Any, proposed: Any, raising: float, lowering: float) -> Any:
    """The level moved toward the proposed one: the share `raising` of the way up, or `lowering` of the way down."""
    rate = raising * (proposed > level) + lowering * (proposed <= level)
    return (1 - rate) * level + rate * proposed
