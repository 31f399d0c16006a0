"""Gagne & Dayan's recursion over risk levels, its distortions, and the agents that they set beside it."""
