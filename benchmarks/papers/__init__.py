"""The two papers' experiments, for `benchmarks.results`."""
