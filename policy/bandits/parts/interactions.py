"""The features that hybrid LinUCB's items share: z = x ⊗ y, folded into a bounded number of slots."""

import numpy as np
from xxhash import xxh3_64_intdigest

from policy.arrays import Floats, Rows
from policy.bandits.parts.ridge import kernel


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
        bits = [xxh3_64_intdigest(b"%d" % pair) & 1 for pair in range((1 + user_size) * block)]
        self._signs = 1.0 - 2.0 * np.reshape(bits, (-1, block))

    def of(self, x: Floats, y: Floats) -> Floats:
        """z for each row of x with the same row of y, in their type. It is linear in both."""
        z = np.zeros((len(x), self.size), x.dtype)
        _fold(x, y, self._starts, self._signs.astype(x.dtype), z)
        return z

    def matrix(self, weights: Floats) -> Floats:
        """The W with xᵀWy = weights·z."""
        blocks: Floats = weights[self._starts[:, None] + np.arange(self._signs.shape[1])]
        return blocks * self._signs


@kernel
def _fold(x: Floats, y: Floats, starts: Rows, signs: Floats, z: Floats) -> None:
    for n in range(len(x)):
        for j in range(len(starts)):
            out, factor = z[n, starts[j] :], x[n, j]
            for k in range(y.shape[1]):
                out[k] += factor * signs[j, k] * y[n, k]
