"""NeuralUCB's network, its buffer of impressions, and its training. Only the last imports torch."""
