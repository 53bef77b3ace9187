"""Names for the array types, and the growing of arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]  # features: one vector, or a row per item
Rows = NDArray[np.intp]


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy with zeros added up to `length` rows. They take no memory until they are written."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
