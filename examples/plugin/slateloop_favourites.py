"""A policy of one's own: what everyone clicks, leaning towards the sort of item that this user clicks."""

import numpy as np
from pydantic import Field

from slateloop.plugin import Feedback, Floats, Parameters, Policy, Query, Sizes, State


class FavouritesParameters(Parameters):
    taste_weight: float = Field(0.5, ge=0)


class Favourites(Policy[FavouritesParameters]):
    parameters_type = FavouritesParameters
    default_epsilon = 0.05

    def __init__(self, parameters: FavouritesParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        # A new item starts with one click in one impression, so that it gets its chance.
        self.items = state.table("favourite_items", "item", {"shown": 1.0, "reward": 1.0})
        self.users = state.table("favourite_users", "user", {"shown": 1.0, "taste": np.zeros(sizes.item)})

    def score(self, query: Query) -> Floats:
        rows, user = self.items.lookup(query.candidates), self.users.find(query.user_id)
        popularity = self.items["reward"][rows] / self.items["shown"][rows]
        taste = self.users["taste"][user] / self.users["shown"][user]
        return popularity + self.parameters.taste_weight * (query.candidates.vectors() @ taste)

    def learn(self, feedback: Feedback) -> None:
        shown = 0 if feedback.correction else 1  # a late click adds reward, and no impression
        for item_id, reward in zip(feedback.item_ids, feedback.rewards, strict=True):
            row = self.items.touch(item_id)
            self.items["shown"][row] += shown
            self.items["reward"][row] += reward
        if feedback.user_id is not None:
            user = self.users.touch(feedback.user_id)
            self.users["shown"][user] += shown * len(feedback.item_ids)
            self.users["taste"][user] += feedback.rewards @ feedback.item_vectors
