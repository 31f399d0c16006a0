"""The two-step task, in which people learn as they go."""
