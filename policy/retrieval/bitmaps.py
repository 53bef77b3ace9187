"""Sets of catalogue rows, a bit for each: a million take 125 KB, and intersect in microseconds."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from policy.arrays import Rows
from policy.compiled import compiled

Bitmap = NDArray[np.uint64]


def empty(rows: int) -> Bitmap:
    return np.zeros((rows + 63) // 64, np.uint64)


def put(bitmap: Bitmap, row: int, present: bool) -> None:
    word, bit = int(bitmap[row >> 6]), 1 << (row & 63)
    bitmap[row >> 6] = word | bit if present else word & ~bit


def count(bitmap: Bitmap) -> int:
    return int(np.bitwise_count(bitmap).sum(dtype=np.uint32))


@compiled(inline="always")
def has(bitmap: Bitmap, row: Any) -> bool:
    return bool(bitmap[row >> 6] >> np.uint64(row & 63) & np.uint64(1))


@compiled(inline="always")
def discard(bitmap: Bitmap, row: Any) -> None:
    bitmap[row >> 6] &= ~(np.uint64(1) << np.uint64(row & 63))


@compiled()
def put_all(bitmap: Bitmap, rows: Rows, present: bool) -> None:
    for row in rows:
        discard(bitmap, row)
        bitmap[row >> 6] |= np.uint64(present) << np.uint64(row & 63)


@compiled()
def has_each(bitmap: Bitmap, rows: Rows) -> NDArray[np.bool_]:
    """False for a negative row."""
    found = np.zeros(len(rows), np.bool_)
    for n, row in enumerate(rows):
        found[n] = row >= 0 and has(bitmap, row)
    return found


@compiled()
def members(bitmap: Bitmap, size: int) -> Rows:
    """In ascending order. `size` is the bitmap's `count`."""
    rows, found = np.empty(size, np.intp), 0
    for at, word in enumerate(bitmap):
        while word:
            rows[found] = 64 * at + np.intp(trailing_zeros(word))  # type: ignore[call-arg]
            word &= word - np.uint64(1)
            found += 1
    return rows


@compiled()
def take(bitmap: Bitmap, rows: Rows, most: int) -> Rows:
    """The first of `rows` that are in the bitmap, which loses them."""
    taken, found = np.empty(most, np.intp), 0
    for row in rows:
        if found == most:
            break
        if has(bitmap, row):
            discard(bitmap, row)
            taken[found] = row
            found += 1
    return taken[:found]
