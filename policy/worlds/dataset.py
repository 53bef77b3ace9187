"""A public data set in memory: its items and users, and who liked and tagged what."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Floats, Rows
from policy.worlds.base import CloudTruth
from schemas.events import ItemEvent, UserEvent
from schemas.tags import tag_key


@dataclass(frozen=True)
class Dataset:
    """The arrays have one entry for each pair of a user and an item that the user rated or tagged."""

    name: str
    items: list[ItemEvent]
    users: list[UserEvent]
    user: Rows  # positions in `users`
    item: Rows  # positions in `items`
    liked: NDArray[np.bool_]  # rated above 3, or tagged
    time: Floats  # all zero where the data has no times
    tags: dict[tuple[int, int], list[str]] = field(default_factory=dict)  # by (user, item)

    def without_features(self) -> Self:
        return replace(
            self,
            items=[ItemEvent(item_id=item.item_id, title=item.title) for item in self.items],
            users=[UserEvent(user_id=user.user_id) for user in self.users],
        )

    def in_time_order(self, pairs: Rows, rng: np.random.Generator) -> Rows:
        """Ties are shuffled, since files list a user's rows by item id."""
        shuffled = rng.permutation(pairs)
        return shuffled[np.argsort(self.time[shuffled], kind="stable")]

    def by_user(self, pairs: Rows) -> list[Rows]:
        ordered = pairs[np.argsort(self.user[pairs], kind="stable")]
        return np.split(ordered, np.searchsorted(self.user[ordered], np.arange(1, len(self.users))))

    def cloud_truth(self, user: int, item: int) -> CloudTruth | None:
        """All that the item was ever given and that the user ever gave, if this user tagged this item."""
        if (user, item) not in self.tags:
            return None
        of_user, of_item = self._tag_keys
        return CloudTruth(self.items[item].item_id, of_item[item], of_user[user])

    @cached_property
    def item_ids(self) -> NDArray[np.object_]:
        return np.array([item.item_id for item in self.items], dtype=object)

    @cached_property
    def _tag_keys(self) -> tuple[dict[int, set[str]], dict[int, set[str]]]:
        of_user, of_item = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
        for (user, item), tags in self.tags.items():
            keys = set(map(tag_key, tags))
            of_user[user] |= keys
            of_item[item] |= keys
        return of_user, of_item
