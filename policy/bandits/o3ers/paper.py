"""Algorithm 1 of the O³ERS paper, with its misprints put right and nothing added.

A user holds the pair (m, g) and an item the pair (n, h), each as a (2, d) array. Their matrices (A, C) and
(B, D) are `grams`, and (a, c) and (b, d) are `sums`. An impression is a round without tags, and a tagging
is a round without a recommendation.
"""

from typing import Any

import numpy as np

from policy.arrays import Floats, Vectors
from policy.bandits.o3ers.parameters import O3ersParameters
from policy.bandits.o3ers.starts import uniform_starts
from policy.bandits.o3ers.tag_uses import count_uses
from policy.base import Feedback, Policy, Query, Sizes
from policy.candidates import Candidates, Keys
from policy.state import UNSEEN, State, Table
from schemas.log import Tagging

# Lemma 1 leaves these open. Its bounds L are all 1, as in the paper's simulation.
DELTA = 0.1
RATE = 0.5  # q + ε
# The paper assumes bounded vectors. With huge rewards, its updates would overflow without this.
_BOUND = 1e6


class Paper(Policy[O3ersParameters]):
    """O³ERS as published: alternating ridge regressions for each user and item."""

    def __init__(self, parameters: O3ersParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        d, ridge = parameters.dimension, parameters.regularization
        identities = np.tile(np.eye(d), (2, 1, 1))
        side = {
            "vectors": np.zeros((2, d)),
            "sums": np.zeros((2, d)),
            "grams": ridge * identities,
            "inverses": identities / ridge,
            "tag_gram": np.zeros((d, d)),  # the tags' share of A or B
            "noise_bound": 2 * np.sqrt(-np.log(DELTA)),  # the two roots in Equation 4 or 5
        }
        tag = {"uses": 0, "vectors": np.zeros((2, d)), "sums": np.zeros(2 * d), "gram": ridge * np.eye(2 * d)}
        self._users = state.table("users", "user", side, start=lambda *new: self._start("users", *new))
        self._items = state.table("items", "item", side, start=lambda *new: self._start("items", *new))
        self._tags = state.table("tags", "tag", tag, start=lambda *new: self._start("tags", *new))
        self._shared = state.table("shared", "shared", {"rounds": 0})

    def score(self, query: Query) -> Floats:
        """Equation 9, without the terms that are the same for all items."""
        users, items = self._users, self._items
        user_row, rows = users.find(query.user_id), items.lookup(query.candidates)
        user = self._vectors(users, [query.user_id or ""])[0]  # (2, d)
        item = self._vectors(items, query.candidates.ids())  # (n, 2, d)
        of_user = np.einsum("nki,kij,nkj->nk", item, users["inverses"][user_row], item)  # ‖n‖²_A⁻¹, ‖h‖²_C⁻¹
        of_item = np.einsum("nkij,kij->nk", items["inverses"][rows], user[:, :, None] * user[:, None, :])
        width = self._alphas(users["noise_bound"][[user_row]]) * np.sqrt(np.abs(of_user))
        width += self._alphas(items["noise_bound"][rows]) * np.sqrt(np.abs(of_item))
        return np.asarray((item * user).sum(axis=(1, 2)) + width.sum(axis=1))

    def learn(self, feedback: Feedback) -> None:
        shared = self._shared.touch()
        rewards = feedback.rewards / (1.0 if feedback.examination is None else feedback.examination)
        for item_id, reward in zip(feedback.item_ids, rewards.tolist(), strict=True):
            user = self._vectors(self._users, [feedback.user_id or ""])[0]
            item = self._vectors(self._items, [item_id])[0]
            # Each half is fitted to what the other half leaves: lines 12, 15, 18 and 21.
            targets = np.full(2, reward) if feedback.correction else reward - (user * item).sum(axis=1)[::-1]
            for table, key, other in ((self._users, feedback.user_id, item), (self._items, item_id, user)):
                if key is not None:
                    row = table.touch(key)
                    if not feedback.correction:
                        table["grams"][row] += other[:, :, None] * other[:, None, :]
                    table["sums"][row] += targets[:, None] * other
                    self._solve(table, row, halves=2)
            self._shared["rounds"][shared] += not feedback.correction

    def learn_tags(self, tagging: Tagging) -> None:
        if not (weight := self.parameters.tag_weight) or not (keys := count_uses(self._tags, tagging)):
            return
        m = self._vectors(self._users, [tagging.user_id])[0, 0]
        n = self._vectors(self._items, [tagging.item_id])[0, 0]
        s_user, s_item = self._vectors(self._tags, keys).swapaxes(0, 1)  # each (tags, d)
        pair, tags = np.concatenate([m, n]), self._tags
        for key in keys:  # lines 7 to 9
            row = tags.find(key)
            tags["gram"][row] += weight * np.outer(pair, pair)
            tags["sums"][row] += weight * tagging.reward * pair
            solved = self._invert(tags["gram"][row]) @ tags["sums"][row]
            tags["vectors"][row] = solved.reshape(2, -1).clip(-_BOUND, _BOUND)
        for table, key, own, explained in (
            (self._users, tagging.user_id, s_user, s_item @ n),  # lines 11 to 13
            (self._items, tagging.item_id, s_item, s_user @ m),  # lines 14 to 16
        ):
            row, gram = table.touch(key), weight * own.T @ own
            table["grams"][row, 0] += gram
            table["tag_gram"][row] += gram
            table["sums"][row, 0] += weight * (tagging.reward - explained) @ own
            self._solve(table, row, halves=1)

    def tag_affinity(
        self, user_id: str | None, user_vector: Vectors, items: Candidates, tags: Keys
    ) -> Floats | None:
        """Equation 10."""
        if not self.parameters.tag_weight:
            return None
        m = self._vectors(self._users, [user_id or ""])[0, 0]
        n, s = self._vectors(self._items, items.ids())[:, 0], self._vectors(self._tags, tags.ids())
        fit: Floats = s[:, 0] @ m + np.vecdot(s[:, 1], n)
        return fit

    def _alphas(self, noise_bounds: Floats) -> Floats:
        """(n, 2): α of the shared vector (Equation 4 or 5), and of the personal one (6 or 7)."""
        if self.parameters.alpha is not None:
            return np.full((len(noise_bounds), 2), self.parameters.alpha)
        rounds, ridge = int(self._shared["rounds"][self._shared.read()]), self.parameters.regularization
        drift = 2 / np.sqrt(ridge) * RATE * (1 - RATE**rounds) / (1 - RATE)  # 2 Q / √λ
        personal = drift + np.sqrt(self.parameters.dimension * np.log((1 + rounds / ridge) / DELTA))
        alphas = np.column_stack([noise_bounds + 2 * drift, np.full(len(noise_bounds), personal)])
        return np.asarray(alphas + np.sqrt(ridge))

    def _solve(self, table: Table, row: int, halves: int) -> None:
        grams, ridge = table["grams"][row, :halves], self.parameters.regularization
        inverses = table["inverses"][row, :halves] = self._invert(grams)
        solved = np.einsum("kij,kj->ki", inverses, table["sums"][row, :halves])
        table["vectors"][row, :halves] = solved.clip(-_BOUND, _BOUND)
        if self.parameters.alpha is None:
            # As in Equation 22. Equations 4 and 5 as printed take the root of a negative number.
            of_tags = table["tag_gram"][row]
            parts = np.array([grams[0], of_tags + ridge * np.eye(len(of_tags)), grams[0] - of_tags])
            log_dets = np.log(np.maximum(np.linalg.eigvalsh(parts), ridge)).sum(axis=1)
            gains = np.maximum(log_dets[0] - log_dets[1:], 0) / 2
            table["noise_bound"][row] = np.sqrt(gains - np.log(DELTA)).sum()

    def _invert(self, grams: Floats) -> Floats:
        """No eigenvalue is below λ, though rounding can make it seem so."""
        values, axes = np.linalg.eigh(grams)
        scaled = axes / np.maximum(values, self.parameters.regularization)[..., None, :]
        return np.asarray(scaled @ axes.swapaxes(-1, -2))

    def _vectors(self, table: Table, keys: list[str]) -> Floats:
        """(keys, 2, d), as a copy. A key without a row has its vectors from lines 29 to 33."""
        rows = [table.find(key) for key in keys]
        vectors: Any = table["vectors"][rows]
        if new := [place for place, row in enumerate(rows) if row == UNSEEN]:
            starts = uniform_starts(table.name, [keys[place] for place in new], vectors[0].size)
            vectors[new] = starts.reshape(len(new), 2, -1)
        return np.asarray(vectors)

    def _start(self, name: str, key: str, row: int) -> None:
        vectors = self.state.tables[name]["vectors"][row]
        vectors.flat = uniform_starts(name, [key], vectors.size)
