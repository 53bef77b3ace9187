"""The whole live loop in one process, with a world's visitors."""
