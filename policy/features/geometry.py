"""Directions, circles and projections that are the same in every process.

Stored models were learned on these vectors, so no constant here may change.
"""

import math
from functools import lru_cache
from hashlib import shake_128
from time import gmtime

import numpy as np

from policy.arrays import Vectors

_DAY = 86400
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def unit(vector: Vectors) -> Vectors:
    """`vector` at length 1. Zeros stay zeros."""
    squares = float(vector.dot(vector))
    return vector * (1 / math.sqrt(squares)) if squares > 1e-24 else np.zeros_like(vector)


def scaled(embedding: Vectors) -> Vectors:
    """Within ±1, since the squares of large numbers overflow float32."""
    return np.divide(embedding, np.abs(embedding).max() or 1, dtype=np.float32)


def directions(seed: str, count: int, size: int) -> Vectors:
    """(count, size): unit rows of random signs.

    A hashed value gets a sign in every coordinate. With one coordinate each, a few dozen values would
    collide outright; this way none do, and up to `size` of them are almost surely linearly independent.
    """
    digest = shake_128(seed.encode()).digest(-(-count * size // 8))
    bits = np.unpackbits(np.frombuffer(digest, np.uint8), count=count * size).reshape(count, size)
    return (np.array([-1, 1], np.float32) / np.float32(math.sqrt(size)))[bits]


_projection = lru_cache(maxsize=16)(directions)


def project(embedding: Vectors, size: int, seed: str) -> Vectors:
    """A unit vector of `size` that keeps the angles between embeddings: exactly, where they fit in it."""
    embedding = scaled(embedding)
    if len(embedding) <= size:
        padded = np.zeros(size, np.float32)
        padded[: len(embedding)] = embedding
        return unit(padded)
    # Pooled activations are all positive, so that any two pictures point much the same way until centred.
    return unit((embedding - embedding.mean()) @ _projection(seed, len(embedding), size))


def circles(time: float) -> tuple[float, ...]:
    """The elapsed part of the month, the week (from Monday) and the day in UTC, each as cosine and sine."""
    year, month, date, _, _, _, weekday, _, _ = gmtime(time // _DAY * _DAY)
    leap = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    day = math.tau * (time % _DAY) / _DAY
    week = (math.tau * weekday + day) / 7
    of_month = (math.tau * (date - 1) + day) / (_MONTH_DAYS[month - 1] + leap)
    return (
        math.cos(of_month),
        math.sin(of_month),
        math.cos(week),
        math.sin(week),
        math.cos(day),
        math.sin(day),
    )
