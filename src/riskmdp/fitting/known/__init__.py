"""Tasks whose model the participant knows, and so can plan in."""
