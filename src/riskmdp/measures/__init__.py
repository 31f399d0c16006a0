"""Risk measures, one to a file."""
