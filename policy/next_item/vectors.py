"""Arithmetic on short vectors, for inner loops."""

from typing import Any

import numpy as np

from policy.arrays import Vectors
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
