"""Collects a data set's rows."""

from array import array
from collections import defaultdict

import numpy as np

from infra.datasets.tables import number
from policy.worlds.dataset import Dataset
from schemas import limits
from schemas.events import ItemEvent, UserEvent
from schemas.fields import Features, FeatureValue
from schemas.tags import tag_key

LIKED_ABOVE = 3.0


class Builder:
    """Gathers a data set's items, users, ratings and tags, as its files are read."""

    def __init__(self) -> None:
        self.catalogue: str | None = None  # once set, the file that had to list every item
        self._items: list[ItemEvent] = []
        self._users: list[UserEvent] = []
        self._item_rows: dict[str, int] = {}
        self._user_rows: dict[str, int] = {}
        # Flat arrays, since the largest sets have tens of millions of rows.
        self._user, self._item, self._liked, self._time = array("q"), array("q"), array("b"), array("d")
        self._tags = defaultdict[tuple[int, int], dict[str, str]](dict)

    def item(self, item_id: str, title: str | None = None, **features: FeatureValue | None) -> int:
        if item_id not in self._item_rows:
            if self.catalogue:
                raise ValueError(f"the film {item_id[:40]!r} is not in {self.catalogue}")
            known: Features = {name: value for name, value in features.items() if value}
            self._items.append(ItemEvent(item_id=item_id, title=title, features=known or None))
            self._item_rows[item_id] = len(self._item_rows)
        return self._item_rows[item_id]

    def user(self, user_id: str, **features: FeatureValue | None) -> int:
        if user_id not in self._user_rows:
            self._users.append(UserEvent(user_id=user_id, features=features or None))
            self._user_rows[user_id] = len(self._user_rows)
        return self._user_rows[user_id]

    def rating(self, user_id: str, item_id: str, rating: str, time: str) -> None:
        self._add(user_id, item_id, number(rating, "rating") > LIKED_ABOVE, time)

    def like(self, user_id: str, item_id: str, time: str = "0") -> None:
        self._add(user_id, item_id, True, time)

    def tagging(self, user_id: str, item_id: str, tag: str, time: str = "0") -> None:
        self.like(user_id, item_id, time)
        tag = tag.replace("\0", "")[: limits.TAG_LENGTH]
        if key := tag_key(tag):
            self._tags[self._user[-1], self._item[-1]].setdefault(key, tag)

    def _add(self, user_id: str, item_id: str, liked: bool, time: str) -> None:
        self._time.append(number(time, "timestamp"))
        self._user.append(self.user(user_id))
        self._item.append(self.item(item_id))
        self._liked.append(liked)

    def build(self, name: str) -> Dataset:
        """Of a pair's rows, its first like stands, or else its first rating."""
        user, item = np.array(self._user, dtype=np.intp), np.array(self._item, dtype=np.intp)
        liked, time = np.array(self._liked, dtype=bool), np.array(self._time)
        order = np.lexsort((time, ~liked))
        kept = order[np.unique((user * len(self._items) + item)[order], return_index=True)[1]]
        tags = {pair: list(given.values())[: limits.TAGS] for pair, given in self._tags.items()}
        return Dataset(name, self._items, self._users, user[kept], item[kept], liked[kept], time[kept], tags)


def decade(year: str) -> str | None:
    return f"{year[:3]}0s" if len(year) == 4 and year.isdecimal() else None
