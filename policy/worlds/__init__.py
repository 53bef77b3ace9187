"""Simulated platforms with known truth: who visits, and what they would do with any slate."""
