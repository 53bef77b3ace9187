"""LinUCB with a shared model of users and items together, and a model for each item on top."""

import numpy as np
from pydantic import Field
from scipy.linalg import blas

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.arms import Arms, with_intercept
from policy.bandits.parts.confidence import Alpha, Regularization
from policy.bandits.parts.forgetting import Forgetful, Forgetting
from policy.bandits.parts.interactions import Interactions
from policy.bandits.parts.prefetch import fetch_ahead
from policy.bandits.parts.ridge import add_rows, blank_sums, inverse_root
from policy.base import Feedback, Policy, Query, Sizes
from policy.compiled import kernel
from policy.state import State

# At least this many of the best candidates get their whole width. The rest may lack its shared part.
EXACT = 32


class HybridLinUcbParameters(Forgetful):
    """The keys of a policy of kind `hybrid_linucb`."""

    alpha: Alpha = 0.1
    regularization: Regularization = 10.0
    interactions: int = Field(256, ge=1, le=4096)


class HybridLinUcb(Policy[HybridLinUcbParameters]):
    """Scores item a by xᵀθₐ + zᵀβ and that estimate's width, with x the user and z = user ⊗ item.

    β learns which users like which sorts of item, so a new item starts out well placed. θₐ learns the rest.

    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news article
    recommendation", Algorithm 2. Its matrices Bₐ are not needed, because z is linear in x. With
    v = Aₐ⁻¹x and w = λ (v ⊗ item), the mean is v·bₐ + w·β and the variance is x·v + wᵀA₀⁻¹w.

    >>> from policy.conformance import Sandbox
    >>> items = {"boots": [1, 0], "sandals": [0, 1], "wellies": [1, 0], "flip-flops": [0, 1]}
    >>> shop = Sandbox("hybrid_linucb", items=items, users={"ann": [1, 0], "bob": [0, 1]})
    >>> shop.show("ann", {"boots": 1, "sandals": 0}, times=50)
    >>> shop.show("bob", {"boots": 0, "sandals": 1}, times=50)
    >>> shop.ranking("ann")[:2], shop.ranking("bob")[:2]
    (['boots', 'wellies'], ['sandals', 'flip-flops'])
    """

    parameters_type = HybridLinUcbParameters

    def __init__(self, parameters: HybridLinUcbParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._arms = Arms(sizes.user, state, parameters.regularization, parameters.half_life)
        self._z = Interactions(sizes.user, sizes.item, parameters.interactions)
        self._shared = state.table("interactions", "shared", blank_sums(self._z.size))  # A₀ − λI and b₀
        self._forgetting = Forgetting(parameters.half_life)
        self._solved_at = -1

    def score(self, query: Query) -> Floats:
        self._solve()
        arms, alpha, regularization = self._arms, self.parameters.alpha, self.parameters.regularization
        rows = arms.solved_rows(query.candidates)
        x, y = with_intercept(query.user_vector), with_intercept(query.candidates.vectors())
        v = _products(arms.inverse, rows, x)  # (n, 1 + user)
        mean = arms.theta.take(rows, axis=0) @ x + np.einsum("nk,nk->n", v @ (regularization * self._beta), y)
        variance = np.maximum(v @ x, 0)
        scores: Floats = mean + alpha * np.sqrt(variance)
        to_beat = np.partition(scores, -EXACT)[-EXACT] if len(scores) > EXACT else -np.inf

        # The shared variance is nearly all the cost, so two bounds first rule out who cannot reach the top:
        # wᵀA₀⁻¹w ≤ ‖w‖²/λ ≤ overlap λ ‖v‖² ‖y‖².
        most = self._z.overlap * regularization * _squares(v) * _squares(y)
        near = np.flatnonzero(mean + alpha * np.sqrt(variance + most) >= to_beat)
        w = self._z.of((regularization * v[near]).astype(np.float32), y[near].astype(np.float32))
        nearer = mean[near] + alpha * np.sqrt(variance[near] + _squares(w) / regularization) >= to_beat
        near, whitened = near[nearer], blas.strmm(1.0, self._root, w[nearer].T, trans_a=True).T
        scores[near] = mean[near] + alpha * np.sqrt(variance[near] + _squares(whitened))
        return scores

    def learn(self, feedback: Feedback) -> None:
        places, rows = self._arms.touch(feedback)
        x, y = with_intercept(feedback.user_vector), with_intercept(feedback.item_vectors[places])
        rewards = feedback.rewards[places]
        v, own_mean = self._arms.project(rows, x)
        w = self._z.of(self.parameters.regularization * v, y)
        shared = self._shared
        row = self._forgetting.touch(shared)
        if feedback.correction:
            surprise = rewards
        else:
            s = 1 + (v * x).sum(axis=1)
            add_rows(shared["gram"][row], np.ascontiguousarray(w / np.sqrt(s)[:, None]))
            surprise = (rewards - own_mean) / s
        shared["moment"][row] += (surprise[:, None] * w).sum(axis=0)
        self._arms.add(rows, x, rewards, feedback.correction)

    def _solve(self) -> None:
        shared = self._shared
        if self._solved_at != shared.revision:
            root = inverse_root(shared["gram"][shared.read()], self._z.size, self.parameters.regularization)
            self._beta = self._z.matrix(root @ (shared["moment"][shared.read()] @ root))
            self._root = root.astype(np.float32)
            self._solved_at = shared.revision


def _squares(vectors: Floats) -> Floats:
    squares: Floats = np.einsum("nk,nk->n", vectors, vectors)
    return squares


@kernel
def _products(inverse: Vectors, rows: Rows, x: Floats) -> Floats:
    """A⁻¹x for each of the `rows`."""
    v = np.zeros((len(rows), len(x)))
    for n, row in enumerate(rows):
        fetch_ahead(inverse, rows, n)
        for j in range(len(x)):
            packed = inverse[row, j * (j + 1) // 2 :]
            total = packed[j] * x[j]
            for k in range(j):
                total += packed[k] * x[k]
                v[n, k] += packed[k] * x[j]
            v[n, j] += total
    return v
