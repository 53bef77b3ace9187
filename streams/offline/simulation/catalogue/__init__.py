"""Recommending from a whole catalogue, scored on what real people took next."""
