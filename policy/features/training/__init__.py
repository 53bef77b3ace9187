"""Trains the encoders and the click model together (survey §3.3.2)."""
