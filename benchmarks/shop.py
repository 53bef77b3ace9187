"""A made-up shop of any size, for measuring retrieval.

Items lie in categories of about 500, within 40 departments, and their popularity is heavy-tailed. Each has a style
that no feature tells. A visitor likes one or two categories and one style, and now and then takes a best seller.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from schemas.events import Click, ItemEvent, Request
from streams.loop import Loop

START = 1_700_000_000.0
TABLES: dict[str, Any] = {"slate": {"size": 10}, "features": {"filter_only": ["lot"]}}
HISTORY = 20  # interactions by each visitor
_CATEGORY, _STYLES, _DEPARTMENTS = 500, 4, 40


class Shop:
    """The same shop and visitors for the same size and seed."""

    def __init__(self, items: int, seed: int = 0) -> None:
        self.items, self.rng = items, np.random.default_rng(seed)
        self.categories = max(items // _CATEGORY, 1)
        self._category = self.rng.integers(self.categories, size=items)
        self._kind = self._category * _STYLES + self.rng.integers(_STYLES, size=items)
        weights = self.rng.lognormal(0, 1, self.categories)[self._category] * self.rng.lognormal(0, 2, items)
        self._by_kind = np.argsort(self._kind, kind="stable")
        self._summed = np.r_[0, weights[self._by_kind].cumsum()]
        self._starts = self._kind[self._by_kind].searchsorted(np.arange(self.categories * _STYLES + 1))
        self._likes: list[set[int]] = []
        self.time = START

    def item(self, number: int) -> dict[str, Any]:
        """`lot` has a hundred values, and nothing to do with anybody's taste."""
        category, mixed = int(self._category[number % self.items]), number * 2654435761 >> 7
        features = {
            "department": f"d{category % _DEPARTMENTS}",
            "category": f"c{category}",
            "brand": f"b{(category * 3 + mixed % 12) % 5000}",
            "price": 5 + category % 50 + mixed // 12 % 40,
            "lot": mixed // 480 % 100,
        }
        published = START - (self.items - number) * 3e7 / self.items
        tags = [f"t{category % 300}", f"colour{mixed // 48_000 % 12}"]
        return {"item_id": f"i{number}", "features": features, "tags": tags, "published": published}

    def histories(self, visitors: int) -> Iterator[tuple[str, str]]:
        """Users and the items that they take, a thousand users at a time."""
        for first in range(0, visitors, 1000):
            count = min(1000, visitors - first)
            liked = self._kind[self._draw(np.zeros((count, 2), int), self.categories * _STYLES)]
            liked[:, 1] += liked[:, 0] % _STYLES - liked[:, 1] % _STYLES
            self._likes += map(set, liked.tolist())
            for _ in range(HISTORY):
                kinds = liked[np.arange(count), (self.rng.random(count) < 0.3).astype(int)]
                anything = self.rng.random(count) < 0.1
                taken = self._draw(
                    kinds * ~anything, np.where(anything, self.categories * _STYLES, kinds + 1)
                )
                yield from ((f"u{first + n}", f"i{item}") for n, item in enumerate(taken.tolist()))

    def open(self, loop: Loop, visitors: int, slates: int) -> None:
        """Sends the catalogue and the histories, and then has slates served and clicked."""
        for number in range(self.items):
            loop.handle(ItemEvent(time=START, **self.item(number)))
        for user_id, item_id in self.histories(visitors):
            self.time += 0.01
            loop.handle(Click(user_id=user_id, item_id=item_id, time=self.time))
        for number in range(slates):
            self.time += 2
            user = int(self.rng.integers(visitors))
            answer = loop.handle(Request(request_id=f"r{number}", user_id=f"u{user}", time=self.time)).answer
            assert answer and answer.trace
            for item_id in answer.trace.shown.item_ids:
                if self.rng.random() < (0.2 if self._kind[int(item_id[1:])] in self._likes[user] else 0.02):
                    loop.handle(Click(request_id=f"r{number}", item_id=item_id, time=self.time))

    def _draw(self, first_kinds: Any, end_kinds: Any) -> Any:
        """An item from each range of kinds, by popularity."""
        low, high = self._summed[self._starts[first_kinds]], self._summed[self._starts[end_kinds]]
        places = self._summed.searchsorted(low + (high - low) * self.rng.random(np.shape(low)), "right") - 1
        return self._by_kind[np.minimum(places, self.items - 1)]
