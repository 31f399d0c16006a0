"""Models: outcomes as arrays, their labels, and the checks on the way in."""
