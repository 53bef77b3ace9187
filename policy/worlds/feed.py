"""The bandit survey's feed (§3.2.1): items keep arriving, and a click model stands in for the visitors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from policy.arrays import Floats, Rows
from policy.worlds.base import START, Visit, World, WorldEvent
from schemas.events import ItemEvent, UserEvent

HOUR = 3_600.0
DAY = 24 * HOUR
POOL_AGE = 7 * DAY
SLATE = 14


@dataclass(frozen=True)
class Audience:
    """Users, items and the click model that joins them."""

    users: Sequence[UserEvent]
    items: Sequence[ItemEvent]
    chances: Callable[[int, Rows], Floats]  # of a click by one user on each item, by their positions above


class Feed(World):
    """Items arrive in the audience's order under new ids, and start over when they run out.

    The first week's are there at the start. Without `images` the items lose their image and embedding, and
    the visitors still see the pictures.
    """

    rounds = 10_000
    hand_over = HOUR

    def __init__(
        self,
        audience: Audience,
        seed: int,
        *,
        images: bool = True,
        items_per_day: int = 200,
        visits_per_day: int = 720,
    ) -> None:
        self.audience = audience
        self.seed = seed
        self.settings = {
            "slate": {
                "size": SLATE,
                "candidates": 1024,
                "retrieval": "sample",
                "max_item_age": POOL_AGE,
                "cooldown": HOUR,
                "cooldown_scope": "everyone",
            },
            "join": {"window": 600},
        }
        self._hidden = {} if images else {"image": None, "embedding": None}
        self._item_gap = DAY / items_per_day
        self.pace = DAY / visits_per_day

    def _published(self, arrival: int) -> float:
        return START - POOL_AGE + (arrival + 0.5) * self._item_gap

    def _events(self) -> Iterator[WorldEvent]:
        users, items = self.audience.users, self.audience.items
        rng = np.random.default_rng([self.seed, 4])
        for user in users:
            yield user.model_copy(update={"time": START})
        ids: list[str] = []
        oldest = 0
        for number in count():
            now = START + number * self.pace
            while (published := self._published(len(ids))) <= now:
                fields = {"item_id": str(len(ids)), "time": now, "published": published, **self._hidden}
                yield items[len(ids) % len(items)].model_copy(update=fields)
                ids.append(str(len(ids)))
            while self._published(oldest) < now - POOL_AGE:
                oldest += 1
            visitor = int(rng.integers(len(users)))
            yield _FeedVisit(self, number, visitor, ids[oldest:], rng.random(SLATE))


class _FeedVisit(Visit):
    """A look at the feed, answered by the click model."""

    def __init__(self, world: Feed, number: int, user: int, pool: list[str], luck: Floats) -> None:
        super().__init__(world, number, world.audience.users[user].user_id, pool, given=False)
        self._audience = world.audience
        self._user = user
        self._luck = luck

    def means(self, item_ids: Sequence[str]) -> Floats:
        arrivals = np.fromiter(map(int, item_ids), np.intp, len(item_ids))
        return self._audience.chances(self._user, arrivals % len(self._audience.items))

    def rewards(self, slate: Sequence[str], means: Floats) -> Floats:
        return (self._luck[: len(slate)] < means).astype(float)
