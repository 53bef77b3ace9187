"""Candidates from the whole catalogue: filters, indexes, and the sources that propose items."""
