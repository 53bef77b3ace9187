"""Biases and feature weights with an upper confidence bound."""

import numpy as np

from policy.arrays import Floats
from policy.base import Feedback, Parameters, Policy, Query, Sizes
from policy.state import State


class O3ers(Policy[Parameters]):
    def __init__(self, parameters: Parameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._users = state.table("users", "user", {"taste": np.zeros(sizes.item, np.float32)})
        self._items = state.table("items", "item", {"reward": 0.0, "shown": 10.0})
        self._shared = state.table("shared", "shared", {"cross": np.zeros(sizes)})

    def score(self, query: Query) -> Floats:
        rows = self._items.lookup(query.candidates)
        taste = self._users["taste"][self._users.find(query.user_id)]
        taste = taste + query.user_vector @ self._shared["cross"][self._shared.read()]
        shown = self._items["shown"][rows]
        scores: Floats = query.candidates.vectors() @ taste + self._items["reward"][rows] / shown
        return scores + 0.1 / np.sqrt(shown)

    def learn(self, feedback: Feedback) -> None:
        shared = self._shared.touch()
        taste = feedback.user_vector @ self._shared["cross"][shared]
        if feedback.user_id is not None:
            user = self._users.touch(feedback.user_id)
            taste += self._users["taste"][user]
        step = (
            (feedback.rewards - feedback.item_vectors @ taste) @ feedback.item_vectors / len(feedback.rewards)
        )
        self._shared["cross"][shared] += 0.02 * np.outer(feedback.user_vector, step)
        if feedback.user_id is not None:
            self._users["taste"][user] += 0.1 * step
        for item_id, reward in zip(feedback.item_ids, feedback.rewards, strict=True):
            row = self._items.touch(item_id)
            self._items["reward"][row] += reward
            self._items["shown"][row] += not feedback.correction
