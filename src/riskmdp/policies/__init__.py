"""Policies as plain data, and how they act."""
