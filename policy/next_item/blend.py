"""The blend: a small network that turns an item's signals into one score, and is learned online.

It is a weighted sum of the signals plus one hidden layer. The sum starts at weights that rank sensibly,
and the layer at zero, so the first few interactions are already of use.
"""

from typing import Any

import numpy as np

from policy.arrays import Vectors
from policy.compiled import inner_kernel
from policy.next_item.layout import HIDDEN, SIGNALS
from policy.next_item.vectors import add_scaled, dot

# The parameters are one matrix: a row for each hidden unit, then these two.
_SUM, _OUTPUT = HIDDEN, HIDDEN + 1
SHAPE = (HIDDEN + 2, SIGNALS)


def first_parameters(weights: Vectors) -> Vectors:
    # A fixed sequence in place of random numbers, whose stream a library may change.
    spread = (np.arange(1, SHAPE[0] * SHAPE[1] + 1) ** 2 * 0.6180339887498949 % 1 - 0.5).reshape(SHAPE)
    parameters = (0.6 * spread).astype(np.float32)
    parameters[_SUM], parameters[_OUTPUT] = weights, 0
    return parameters


@inner_kernel
def score(parameters: Vectors, signals: Vectors, hidden: Vectors) -> Any:
    """Also fills `hidden`, for `add_gradient`."""
    for unit in range(len(hidden)):
        hidden[unit] = max(dot(signals, parameters[unit]), np.float32(0))
    return dot(signals, parameters[_SUM]) + dot(hidden, parameters[_OUTPUT])


@inner_kernel
def add_gradient(
    parameters: Vectors, signals: Vectors, hidden: Vectors, error: Any, gradient: Vectors
) -> None:
    add_scaled(gradient[_SUM], error, signals)
    add_scaled(gradient[_OUTPUT], error, hidden)
    for unit in range(len(hidden)):
        if hidden[unit] > 0:
            add_scaled(gradient[unit], error * parameters[_OUTPUT, unit], signals)


@inner_kernel
def descend(parameters: Vectors, squares: Vectors, gradient: Vectors, rate: float, keep: float) -> None:
    """One step of Adagrad, whose sums keep the share `keep` so that it never stops learning."""
    step, kept = np.float32(rate), np.float32(keep)
    for row in range(parameters.shape[0]):
        for column in range(gradient.shape[1]):
            slope = gradient[row, column]
            squares[row, column] = kept * squares[row, column] + slope * slope
            parameters[row, column] -= step * slope / np.sqrt(squares[row, column] + np.float32(1))
