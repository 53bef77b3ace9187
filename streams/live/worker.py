"""Forwards to `streams.worker`."""

from streams.worker import ROLES, Worker

__all__ = ["ROLES", "Worker"]
