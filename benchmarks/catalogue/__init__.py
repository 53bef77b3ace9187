"""Accuracy on whole catalogues, beside other recommenders."""
