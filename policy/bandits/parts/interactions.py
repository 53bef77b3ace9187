"""The features that hybrid LinUCB's items share: z = x ⊗ y, folded into a bounded number of slots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from policy.arrays import Floats, Rows
from policy.compiled import kernel


class Interactions:
    """For x = [1; user] and y = [1; item], z holds the block xⱼ y for each j.

    The first block, the item's own effects, always has its place to itself. The others lie side by side if
    they fit in `slots`. If not they overlap, with fixed random signs so that what collides cancels on
    average (Weinberger et al., 2009, "Feature hashing for large scale multitask learning").
    """

    def __init__(self, user_size: int, item_size: int, slots: int) -> None:
        block = 1 + item_size
        slots = min(max(slots, block), user_size * block)
        self.size = block + slots
        starts = [block + j * (slots - block) // max(user_size - 1, 1) for j in range(user_size)]
        self._starts = np.array([0, *starts], np.intp)
        self._places = self._starts[:, None] + np.arange(block)
        self.overlap = int(np.bincount(self._places.ravel()).max())  # the most pairs in one slot
        bits = [xxh3_64_intdigest(b"%d" % pair) & 1 for pair in range((1 + user_size) * block)]
        self._signs = 1.0 - 2.0 * np.reshape(bits, (-1, block))

    def of(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        """z for each row of x with the same row of y, in their type. It is linear in both."""
        z = np.zeros((self.size, len(x)), x.dtype)
        _fold(x.T.copy(), y.T.copy(), self._starts, self._signs.astype(x.dtype), z)
        return z.T

    def matrix(self, weights: Floats) -> Floats:
        """The W with xᵀWy = weights·z."""
        signed: Floats = weights[self._places] * self._signs
        return signed


@kernel
def _fold(x: Floats, y: Floats, starts: Rows, signs: Floats, z: Floats) -> None:
    """All are transposed, so that the innermost loop is the long one, over candidates."""
    for j in range(len(x)):
        for k in range(len(y)):
            out, sign = z[starts[j] + k], signs[j, k]
            for n in range(len(out)):
                out[n] += sign * x[j, n] * y[k, n]
