"""Bounded counts of the items that go with one item: a set-associative table of serials and weights.

Where a bucket is full, a newcomer and its lightest entry wear each other down (Misra and Gries, 1982).
So frequent partners stay, and neither adding nor reading depends on the table's size.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Vectors
from policy.compiled import inner_kernel

_WAYS = 8


@inner_kernel
def _bucket(slots: int, serial: int) -> Any:
    return np.uint64(((np.int64(serial) * 2654435761) >> 12) * _WAYS & (slots - 1))


@inner_kernel
def weight_of(serials: NDArray[np.uint32], weights: Vectors, serial: int) -> Any:
    start, found = _bucket(len(serials), serial), np.float32(0)
    # Without a branch, which the processor could not predict.
    for way in range(_WAYS):
        slot = start + np.uint64(way)
        found += weights[slot] * np.float32(serials[slot] == np.uint32(serial))
    return found


@inner_kernel
def add(serials: NDArray[np.uint32], weights: Vectors, serial: int, weight: float) -> None:
    start = np.int64(_bucket(len(serials), serial))
    lightest = start
    for slot in range(start, start + _WAYS):
        if serials[slot] == serial:
            weights[slot] += weight
            return
        if weights[slot] < weights[lightest]:
            lightest = slot
    if weight >= weights[lightest]:
        serials[lightest], weights[lightest] = serial, weight
    else:
        weights[lightest] -= 0.25 * weight
