"""Forwards to `streams.offline.simulation.run`."""

from streams.offline.simulation.run import simulate, simulate_baseline

__all__ = ["simulate", "simulate_baseline"]
