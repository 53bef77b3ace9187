"""The statistics of A/B tests."""
