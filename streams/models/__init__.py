"""Stored models in an operator's hands: snapshots, pauses, rollbacks and files."""
