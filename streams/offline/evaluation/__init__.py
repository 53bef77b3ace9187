"""Runs policies over logged decisions, to estimate what they would have earned."""
