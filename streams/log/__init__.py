"""Positions in the log, and the one way to read it."""
