"""A network with two hidden layers, as one flat vector of weights. It runs here without torch."""

from typing import Any

import numpy as np

from policy.arrays import Vectors


class Network:
    """Each layer is an (inputs + 1, outputs) matrix, whose first row is the bias."""

    def __init__(self, inputs: int, hidden: int) -> None:
        self._shapes = [(1 + inputs, hidden), (1 + hidden, hidden), (1 + hidden, 1)]
        # Training pulls towards the start, so large first weights would keep the noise of every feature
        # that does not matter. Positive biases have all units alive at first. The other spreads give the
        # gradient a length of about 1, as a linear model's features have.
        spreads = [0.1, (2 / hidden) ** 0.5, hidden**-0.5]
        rng = np.random.default_rng(0)
        layers = [rng.normal(0, spread, shape) for spread, shape in zip(spreads, self._shapes, strict=True)]
        layers[0][0] = layers[1][0] = 0.1
        self.start = np.concatenate([layer.ravel() for layer in layers]).astype(np.float32)
        # The output starts at about zero.
        self.layers(self.start)[2][0] -= self.forward(self.start, np.zeros((1, inputs), np.float32))[0]

    def layers(self, flat: Any) -> list[Any]:
        """Views of a numpy or torch vector."""
        layers, at = [], 0
        for rows, columns in self._shapes:
            layers.append(flat[at : at + rows * columns].reshape(rows, columns))
            at += rows * columns
        return layers

    def forward(self, weights: Any, x: Any) -> tuple[Any, list[Any]]:
        """The output (n,) and each layer's input, in numpy or torch."""
        *hidden, last = self.layers(weights)
        inputs = [x]
        for layer in hidden:
            inputs.append((inputs[-1] @ layer[1:] + layer[0]).clip(min=0))
        return inputs[-1] @ last[1:, 0] + last[0, 0], inputs

    def slopes(self, weights: Vectors, inputs: list[Vectors]) -> list[Vectors]:
        """The output's derivative by each layer's sums. A weight's gradient is its input times its slope."""
        _, middle, last = self.layers(weights)
        second = (inputs[2] > 0) * last[1:, 0]
        first = (inputs[1] > 0) * (second @ middle[1:].T)
        return [first, second, np.ones((len(first), 1), np.float32)]
