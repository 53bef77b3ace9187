"""A separate model of what an item's picture adds to its metadata.

The hashed feature set adds the two into one vector, so a picture that says nothing blurs metadata that says
much. Here they are taken apart again, and `blend` gives the picture the weight that it earns.
"""

from typing import Any

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.o3ers.before_clicks import BeforeClicks
from policy.bandits.parts.forgetting import Forgetting, last_learned
from policy.base import Feedback, Sizes
from policy.compiled import kernel
from policy.state import UNSEEN, State

# The prior variances of one weight: everyone's, of users with such features, and one user's own.
_SHARED_VARIANCE, _CROSS_VARIANCE, _TASTE_VARIANCE = 0.3, 0.1, 0.3


class Pictures:
    """Its term is (w + θ_u + Vᵀc)·p for the picture p. It learns what the other terms leave unexplained."""

    def __init__(self, state: State, sizes: Sizes, half_life: float | None) -> None:
        vector, matrix = np.zeros(sizes.item, np.float32), np.zeros((1 + sizes.user, sizes.item), np.float32)
        # Only items with both metadata and a picture have a row.
        self.items = state.table("pictures.items", "item", {"metadata": vector, "listed": 1}, pinned="listed")
        self._users = state.table("pictures.users", "user", {"taste": vector, "evidence": 0.0})
        self._shared = state.table("pictures.shared", "shared", {"weights": matrix, "evidence": matrix})
        self._before = BeforeClicks(state, "pictures.users_before_clicks", self._users, ("taste",))
        self._forgetting = Forgetting(half_life)

    def describe(self, item_id: str, metadata: Vectors | None) -> None:
        if metadata is None:
            self.items.drop(item_id)
        else:
            row = self.items.touch(item_id)
            self.items["metadata"][row] = metadata

    def split(self, rows: Rows, vectors: Vectors) -> tuple[Vectors, Vectors]:
        """The metadata and the pictures of the items in these `rows` of `items`."""
        parts: tuple[Vectors, Vectors] = _split(self.items["metadata"], rows, np.array(vectors, np.float32))
        return parts

    def term(self, user_id: str | None, c: Vectors, pictures: Vectors) -> Vectors:
        user = self._users.data[self._users.find(user_id)]
        taste = user["taste"] * self._forgetting.kept(user["touched"], last_learned(self._shared))
        return self._term(taste, c, pictures)

    def term_before(self, feedback: Feedback, pictures: Vectors) -> Vectors:
        """As it stood before the slate's clicks. Call it once for each outcome."""
        user = self._before.recall(feedback, self._users.data[self._users.find(feedback.user_id)])
        return self._term(user["taste"], feedback.user_vector, pictures)

    def learn(self, feedback: Feedback, pictures: Vectors, errors: Floats, noise: Floats) -> None:
        """`errors` are what the other terms leave of each reward, and `noise` the variance of that."""
        if feedback.user_id is None:
            user = self._users.data[[UNSEEN]]
        else:
            row = self._forgetting.touch(self._users, feedback.user_id)
            user = self._users.data[row : row + 1]
        shared = self._forgetting.touch(self._shared)
        _learn(
            (user["taste"][0], user["evidence"]),
            (self._shared["weights"][shared], self._shared["evidence"][shared]),
            np.append(np.float32(1), feedback.user_vector).astype(np.float32),
            (pictures, errors, noise),
            feedback.correction,
        )

    def _term(self, taste: Vectors, c: Vectors, pictures: Vectors) -> Vectors:
        weights = self._shared["weights"][self._shared.read()]
        return np.asarray(pictures @ (taste + weights[0] + c @ weights[1:]).astype(np.float32))


@kernel
def _split(metadata: Vectors, rows: Rows, vectors: Vectors) -> Any:
    """Overwrites `vectors` with the metadata. A picture is the part of the vector at right angles to it."""
    pictures = np.zeros_like(vectors)
    for n, row in enumerate(rows):
        if row != UNSEEN:
            along = np.float32(0)
            for j in range(vectors.shape[1]):
                along += vectors[n, j] * metadata[row, j]
            for j in range(vectors.shape[1]):
                pictures[n, j] = 2**0.5 * (vectors[n, j] - along * metadata[row, j])
                vectors[n, j] = metadata[row, j]
    return vectors, pictures


@kernel
def _learn(user: Any, shared: Any, c: Vectors, seen: Any, correction: bool) -> None:
    """A Kalman step for each impression, with diagonal covariances. `evidence` is the precision gained."""
    (taste, own_evidence), (weights, evidence), (pictures, errors, noise) = user, shared, seen
    gain = np.empty_like(weights)
    for n in range(len(pictures)):
        p, variance = pictures[n], 1 / (1 / _TASTE_VARIANCE + own_evidence[0])
        length = mean = 0.0
        for j in range(len(p)):
            length += p[j] * p[j]
            mean += taste[j] * p[j]
        total = noise[n] + variance * length
        for i in range(len(c)):
            precision = 1 / (_CROSS_VARIANCE if i else _SHARED_VARIANCE)
            for j in range(len(p)):
                gain[i, j] = c[i] * p[j] / (precision + evidence[i, j])
                mean += weights[i, j] * c[i] * p[j]
                total += gain[i, j] * c[i] * p[j]
        step, gained = (errors[n] / total, 0.0) if correction else ((errors[n] - mean) / total, 1 / total)
        for j in range(len(p)):
            taste[j] += variance * p[j] * step
        own_evidence[0] += gained * length / len(p)
        for i in range(len(c)):
            for j in range(len(p)):
                weights[i, j] += gain[i, j] * step
                evidence[i, j] += gained * (c[i] * p[j]) ** 2
