"""One ridge regression for all items, on x = [1; user; item] / √3, so that ‖x‖ ≤ 1."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.featureless import Featureless
from policy.bandits.parts.forgetting import Forgetting
from policy.bandits.parts.ridge import add_rows, blank_sums, inverse_root
from policy.base import Feedback, Query, Sizes
from policy.compiled import kernel
from policy.state import State

SCALE = 3**-0.5


class JointRidge:
    """Estimates rewards, and their confidence, from a user's and an item's features side by side."""

    def __init__(self, sizes: Sizes, state: State, regularization: float, half_life: float | None) -> None:
        self._size, self._regularization = 1 + sizes.user + sizes.item, regularization
        self._first = 1 + sizes.user  # where the item begins in x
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
        self._solve()
        candidates, items = query.candidates, query.candidates.vectors()
        mean, width, blank = _estimate(
            self._theta, self._root, query.user_vector, items, items @ self._item_root
        )
        if len(blank):
            self._featureless.adjust(candidates, blank, mean, width)
        return mean, width

    def _solve(self) -> None:
        sums = self._sums
        if self._solved_at != sums.revision:
            root = inverse_root(sums["gram"][sums.read()], self._size, self._regularization)
            self._theta = SCALE * (root @ (sums["moment"][sums.read()] @ root))
            self._root = np.ascontiguousarray(SCALE * root)
            # A width is a sum of squares, ‖xᵀR‖², for which float32 is enough.
            self._item_root = self._root[self._first :, self._first :].astype(np.float32)
            self._solved_at = sums.revision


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
def _estimate(
    theta: Floats, root: Floats, user: Vectors, items: Vectors, items_root: Vectors
) -> tuple[Floats, Floats, Rows]:
    """Adds the part of xᵀθ and of xᵀR that all candidates share. Also returns those without features."""
    count, size = items.shape
    first = 1 + len(user)
    base, common = theta[0], root[0].copy()
    for j in range(len(user)):
        base += theta[1 + j] * user[j]
        for k in range(len(common)):
            common[k] += user[j] * root[1 + j, k]
    base_squares = 0.0
    for k in range(first):
        base_squares += common[k] * common[k]
    item_theta, item_common = theta[first:], common[first:]

    mean, width, blank, blanks = np.empty(count), np.empty(count), np.empty(count, np.intp), 0
    for n in range(count):
        total = squares = length = 0.0
        for k in range(size):
            y = item_common[k] + items_root[n, k]
            total += item_theta[k] * items[n, k]
            squares += y * y
            length += abs(items[n, k])
        mean[n], width[n] = base + total, np.sqrt(base_squares + squares)
        if length == 0:
            blank[blanks] = n
            blanks += 1
    return mean, width, blank[:blanks]
