"""Metrics that the user brings: calling them, and finding out what they are."""
