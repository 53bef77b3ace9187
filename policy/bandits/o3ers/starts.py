"""The random vectors that latent vectors start from."""

from collections.abc import Sequence
from hashlib import shake_128

import numpy as np

from policy.arrays import Floats


def uniform_starts(table: str, keys: Sequence[str], size: int) -> Floats:
    """(keys, size) from U(0, 1). They follow from the keys, so a decider knows them without a row."""
    digests = b"".join(shake_128(f"{table}/{key}".encode()).digest(2 * size) for key in keys)
    return np.asarray(np.frombuffer(digests, "<u2").reshape(len(keys), size) / 2**16)


def centred_start(table: str, key: str, size: int) -> Floats:
    """(size,) with mean 0 and variance 1."""
    return np.asarray((uniform_starts(table, [key], size)[0] - 0.5) * np.sqrt(12))
