"""Forwards to `streams.offline.replay.run`."""

from streams.offline.replay.run import Plan, replay_files, replay_topics

__all__ = ["Plan", "replay_files", "replay_topics"]
