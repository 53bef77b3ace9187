"""Small pieces of arithmetic for the inner loops."""

from typing import Any

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel


@inner_kernel
def dot(left: Vectors, right: Vectors) -> Any:
    total = np.float32(0)
    for d in range(len(left)):
        total += left[d] * right[d]
    return total


@inner_kernel
def add_scaled(total: Vectors, factor: float, vector: Vectors) -> None:
    for d in range(len(total)):
        total[d] += np.float32(factor) * vector[d]


@inner_kernel
def add_product(total: Vectors, factor: float, left: Vectors, right: Vectors) -> None:
    for d in range(len(total)):
        total[d] += np.float32(factor) * left[d] * right[d]


@inner_kernel
def log(value: Any) -> Any:
    """The natural logarithm within 0.006, from the number's bits."""
    bits = np.float32(value).view(np.int32)
    fraction = np.float32(bits & 0x7FFFFF) * np.float32(2.0**-23)
    bend = np.float32(0.3466) * fraction * (np.float32(1) - fraction)
    return np.float32(0.6931472) * (np.float32((bits >> 23) - 127) + fraction + bend)


@inner_kernel
def descend(parameters: Vectors, squares: Vectors, gradient: Vectors, rate: float) -> None:
    """One step of Adagrad. Its sums fade over 100,000 steps, so that it never stops learning."""
    for d in range(len(gradient)):
        squares[d] = np.float32(1 - 1e-5) * squares[d] + gradient[d] * gradient[d]
        parameters[d] -= np.float32(rate) * gradient[d] / np.sqrt(squares[d] + np.float32(1))


@inner_kernel
def contains(rows: Rows, row: int) -> bool:
    found = False
    for n in range(len(rows)):
        found |= rows[n] == row
    return found


@inner_kernel
def random(seed: int, draw: int) -> float:
    """Uniform in [0, 1), by SplitMix64. `draw` is under 4096."""
    bits = (np.uint64(seed) * np.uint64(4096) + np.uint64(draw)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
