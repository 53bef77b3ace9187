"""Slateloop from Python: `Recommender` in the process and `Client` over HTTP. Import them from `slateloop`."""
