"""Learns from history again: from the log, from decisions and clicks, or from files."""
