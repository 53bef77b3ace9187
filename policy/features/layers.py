"""Encoders and the click model at inference, in numpy (survey §3.3.1)."""

from dataclasses import dataclass

import numpy as np

from policy.arrays import Floats, Vectors

LEAK = 0.01


@dataclass(frozen=True)
class Layer:
    """Batch normalisation is folded into the weights, and dropout does nothing at inference."""

    weight: Vectors  # (inputs, outputs)
    bias: Vectors | None = None  # none for a plain projection, which has no activation either

    @property
    def size(self) -> int:
        return int(self.weight.shape[1])

    def __call__(self, inputs: Vectors) -> Vectors:
        outputs: Vectors = inputs @ self.weight
        if self.bias is None:
            return outputs
        outputs += self.bias
        np.maximum(outputs, LEAK * outputs, out=outputs)
        return outputs


@dataclass(frozen=True)
class ClickModel:
    """Reads the vectors of the feature set that it was trained with."""

    hidden: Layer
    weight: Vectors  # (hidden.size,), recalibrated
    bias: Vectors  # (1,), recalibrated

    def probability(self, user: Vectors, items: Vectors) -> Floats:
        """(n,): the chance of a click on each row of `items`, by one user or by a user for each row."""
        users = np.broadcast_to(user, (len(items), user.shape[-1]))
        logits = self.hidden(np.hstack([users, items])) @ self.weight + self.bias
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))
