"""The reward model of the direct method and of doubly robust."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.base import Sizes
from policy.candidates import Candidates
from policy.state import State

_USER_FACTORS, _ITEM_FACTORS = 12, 24
_POSITIONS = 20  # later ones share the last effect
_RIDGE = 5.0
_ITEM_PRIOR = 50.0  # the impressions that an item needs to be half-way to its own mean
_FIRST_FIT, _REFIT_SHARE, _MOST_UNFITTED = 20, 0.1, 2000


class RewardModel:
    """A ridge regression on the user, the item, their products and the position, plus each item's own surplus.

    It predicts for a decision before it learns from it, which keeps doubly robust unbiased.
    """

    def __init__(self, sizes: Sizes) -> None:
        rng = np.random.default_rng(0)
        self._user_factors = rng.normal(size=(sizes.user, _USER_FACTORS)) / np.sqrt(_USER_FACTORS)
        self._item_factors = rng.normal(size=(sizes.item, _ITEM_FACTORS)) / np.sqrt(_ITEM_FACTORS)
        widths = [1, _POSITIONS, sizes.user, sizes.item, _USER_FACTORS * _ITEM_FACTORS]
        self._cuts = np.cumsum(widths)
        self._gram = np.diag(np.r_[1e-3, np.full(self._cuts[-1] - 1, _RIDGE)])  # the intercept is left free
        self._moments = np.zeros(self._cuts[-1])
        self._coefficients = np.zeros(self._cuts[-1])
        self._parts = np.split(self._coefficients, self._cuts[:-1])  # views
        self._items = State().table("items", "item", {"count": 0.0, "surplus": 0.0})
        self._unfitted: list[tuple[Floats, Floats]] = []
        self._fitted = 0

    def predict(self, user: Vectors, candidates: Candidates, positions: Rows) -> Floats:
        """Shape (positions, candidates). Positions count from 0."""
        intercept, by_position, by_user, by_item, products = self._parts
        taste = self._item_factors @ (user @ self._user_factors @ products.reshape(_USER_FACTORS, -1))
        rows = self._items.lookup(candidates)
        surplus = self._items["surplus"][rows] / (self._items["count"][rows] + _ITEM_PRIOR)
        base = intercept + user @ by_user + candidates.vectors() @ (by_item + taste) + surplus
        predicted: Floats = base + by_position[np.minimum(positions, _POSITIONS - 1), None]
        return predicted

    def learn(self, user: Vectors, shown: Candidates, positions: Rows, rewards: Floats) -> None:
        count, items = len(shown), shown.vectors()
        products = (user @ self._user_factors)[:, None] * (items @ self._item_factors)[:, None, :]
        places = np.eye(_POSITIONS)[np.minimum(positions, _POSITIONS - 1)]
        design = np.hstack(
            [np.ones((count, 1)), places, np.tile(user, (count, 1)), items, products.reshape(count, -1)]
        )
        if self._fitted:
            for item_id, surplus in zip(shown.ids(), rewards - design @ self._coefficients, strict=True):
                row = self._items.touch(item_id)
                self._items["count"][row] += 1
                self._items["surplus"][row] += surplus
        self._unfitted.append((design, rewards))
        if len(self._unfitted) >= min(max(_FIRST_FIT, self._fitted * _REFIT_SHARE), _MOST_UNFITTED):
            self._fit()

    def _fit(self) -> None:
        design, rewards = (np.concatenate(each) for each in zip(*self._unfitted, strict=True))
        self._gram += design.T @ design
        self._moments += design.T @ rewards
        self._coefficients[:] = np.linalg.solve(self._gram, self._moments)
        self._fitted += len(self._unfitted)
        self._unfitted = []
