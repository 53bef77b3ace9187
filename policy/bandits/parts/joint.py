"""One ridge regression for all items, on x = [1; user; item] / √3, so that ‖x‖ ≤ 1."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.featureless import Featureless
from policy.bandits.parts.forgetting import Forgetting
from policy.bandits.parts.ridge import add_rows, blank_sums, inverse_root, kernel
from policy.base import Feedback, Query, Sizes
from policy.state import State

SCALE = 3**-0.5
_BLOCK = 128  # candidates that are worked on together, within the first-level cache


class JointRidge:
    def __init__(self, sizes: Sizes, state: State, regularization: float, half_life: float | None) -> None:
        self._size, self._regularization = 1 + sizes.user + sizes.item, regularization
        self._sums = state.table("joint", "shared", blank_sums(self._size))
        self._featureless = Featureless(state, half_life)
        self._forgetting = Forgetting(half_life)
        self._solved_at = -1

    def learn(self, feedback: Feedback) -> None:
        sums = self._sums
        row = self._forgetting.touch(sums)
        user, items, rewards = feedback.user_vector, feedback.item_vectors, feedback.rewards
        if _add(sums["gram"][row], sums["moment"][row], user, items, rewards, feedback.correction):
            self._featureless.learn(feedback)

    def estimate(self, query: Query) -> tuple[Floats, Floats]:
        """Each candidate's mean xᵀθ (Equation 3.4) and width √(xᵀA⁻¹x) (Equation 3.7)."""
        sums, candidates = self._sums, query.candidates
        if self._solved_at != sums.revision:
            root = inverse_root(sums["gram"][sums.read()], self._size, self._regularization)
            self._theta = SCALE * (root @ (sums["moment"][sums.read()] @ root))
            self._root = SCALE * root.T
            self._solved_at = sums.revision
        mean, width, blank = _estimate(self._theta, self._root, query.user_vector, candidates.vectors())
        if len(blank):
            self._featureless.adjust(candidates, blank, mean, width)
        return mean, width


@kernel
def _add(gram: Floats, moment: Floats, user: Vectors, items: Vectors, rewards: Floats, late: bool) -> bool:
    """Returns whether any item was without features."""
    first = 1 + len(user)
    x = np.empty((len(items), len(moment)))
    any_blank = False
    for n in range(len(items)):
        x[n, 0] = SCALE
        for k in range(len(user)):
            x[n, 1 + k] = SCALE * user[k]
        item, filled = x[n, first:], 0
        for k in range(len(item)):
            item[k] = SCALE * items[n, k]
            filled += items[n, k] != 0
        any_blank |= filled == 0
        for k in range(len(moment)):
            moment[k] += rewards[n] * x[n, k]
    if not late:
        add_rows(gram, x)
    return any_blank


@kernel
def _estimate(theta: Floats, root: Floats, user: Vectors, items: Vectors) -> tuple[Floats, Floats, Rows]:
    """With the lower triangular `root`, width = ‖root x‖: a sum of squares, for which float32 is enough."""
    count, size = items.shape
    first = 1 + len(user)
    # All that does not depend on the item.
    base, common = theta[0], root[:, 0].copy()
    for k in range(len(user)):
        base += theta[1 + k] * user[k]
    for j in range(len(common)):
        for k in range(len(user)):
            common[j] += root[j, 1 + k] * user[k]
    mean, squares = np.full(count, base), np.full(count, (common[:first] ** 2).sum())
    filled = np.zeros(count, np.bool_)

    padded = size + -size % 4
    factor = np.zeros((size, padded), np.float32)
    factor[:, :size] = root[first:, first:]
    x, y = np.zeros((padded, _BLOCK), np.float32), np.empty(_BLOCK, np.float32)
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        these, their_mean, their_squares, their_filled = (
            items[block],
            mean[block],
            squares[block],
            filled[block],
        )
        for n in range(len(these)):
            for j in range(size):
                x[j, n] = these[n, j]
        for j in range(size):
            y[:] = common[first + j]
            for k in range(0, j + 1, 4):
                a, b, c, d = factor[j, k], factor[j, k + 1], factor[j, k + 2], factor[j, k + 3]
                for n in range(len(these)):
                    y[n] += a * x[k, n] + b * x[k + 1, n] + c * x[k + 2, n] + d * x[k + 3, n]
            weight = theta[first + j]
            for n in range(len(these)):
                their_squares[n] += y[n] * y[n]
                their_mean[n] += weight * x[j, n]
                their_filled[n] |= x[j, n] != 0
    return mean, np.sqrt(squares), np.flatnonzero(~filled)
