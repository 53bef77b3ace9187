"""A site with a home page: items keep arriving, visitors look less at lower positions, and some browse."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from policy.arrays import Floats
from policy.worlds.base import PACE, START, Visit, World, WorldEvent
from schemas.events import Click, ItemEvent

SLATE = 10
TOPICS = 12
# The click's logit is the base plus independent effects, with these standard deviations.
BASE = -3.6
QUALITY = 0.8  # of the item, for everyone. Only its clicks reveal it
TOPIC_TASTE = 0.8  # of the item's topic, which is its one feature, by the user
HIDDEN_TASTE, HIDDEN = 0.5, 4  # of a few traits that no feature tells, by the user
GLANCED = 20  # items that a visitor comes across when browsing, and takes the most appealing of


class Site(World):
    """Position k is examined with the chance k ** -`position_bias`.

    After the share `browsing` of the visits, the visitor also finds an item outside any slate. They come
    across older items more often than newer ones, so a new item depends on the recommender to be found.
    """

    rounds = 10_000

    def __init__(
        self,
        seed: int,
        *,
        position_bias: float = 1.0,
        users: int = 300,
        items: int = 300,
        visits_per_item: int = 50,
        browsing: float = 0.3,
        pace: float = PACE,
    ) -> None:
        self.seed, self.pace = seed, pace
        self.settings = {"slate": {"size": SLATE, "cooldown": 0}, "join": {"window": 600}}
        self.attention: Floats = np.arange(1.0, SLATE + 1, dtype=np.float64) ** -position_bias
        self.first_items, self.visits_per_item, self._browsing = items, visits_per_item, browsing
        rng = np.random.default_rng([seed, 10])
        self._tastes = np.hstack(
            [
                rng.normal(0, TOPIC_TASTE, (users, TOPICS)),
                rng.normal(0, HIDDEN_TASTE / HIDDEN**0.5, (users, HIDDEN)),
                np.full((users, 1), QUALITY),
            ]
        )
        self._traits = np.zeros((0, TOPICS + HIDDEN + 1))

    def quality(self, items: int) -> Floats:
        """Of the first `items` to arrive, in standard deviations. Item n has the id `str(n)`."""
        return self._first_traits(items)[:, -1]

    def chances(self, user: int, item_ids: Sequence[str]) -> Floats:
        """Of a click on each item, once it is examined."""
        rows = np.fromiter(map(int, item_ids), np.intp, len(item_ids))
        logits = BASE + self._first_traits(rows.max(initial=0) + 1)[rows] @ self._tastes[user]
        return np.asarray(1 / (1 + np.exp(-logits)))

    def _first_traits(self, items: int) -> Floats:
        while len(self._traits) < items:
            rng = np.random.default_rng([self.seed, 11, len(self._traits)])
            topics = np.eye(TOPICS)[rng.integers(TOPICS, size=1_000)]
            self._traits = np.vstack(
                [self._traits, np.hstack([topics, rng.normal(size=(1_000, HIDDEN + 1))])]
            )
        return self._traits[:items]

    def _events(self) -> Iterator[WorldEvent]:
        rng = np.random.default_rng([self.seed, 12])
        ids: list[str] = []
        for number in count():
            now = START + number * self.pace
            while (arrival := (len(ids) - self.first_items) * self.visits_per_item) <= number:
                topic = int(self._first_traits(len(ids) + 1)[-1, :TOPICS].argmax())
                ids.append(str(len(ids)))
                published = START + arrival * self.pace
                yield ItemEvent(
                    item_id=ids[-1], time=now, published=published, features={"topic": f"t{topic}"}
                )
            user = int(rng.integers(len(self._tastes)))
            yield _SiteVisit(self, number, user, ids.copy(), rng.random(SLATE))
            if rng.random() < self._browsing:
                glanced = [ids[int(place)] for place in rng.triangular(0, 0, len(ids), GLANCED)]
                taken = np.argmax(np.log(self.chances(user, glanced)) + rng.gumbel(size=GLANCED) / 2)
                yield Click(item_id=glanced[taken], user_id=f"visitor-{user}", time=now + self.pace / 2)


class _SiteVisit(Visit):
    """A look at the home page, with less attention for lower positions."""

    def __init__(self, world: Site, number: int, user: int, pool: list[str], luck: Floats) -> None:
        super().__init__(world, number, f"visitor-{user}", pool, given=False)
        self.attention = world.attention
        self._world, self._user, self._luck = world, user, luck

    def means(self, item_ids: Sequence[str]) -> Floats:
        return self._world.chances(self._user, item_ids)

    def rewards(self, slate: Sequence[str], means: Floats) -> Floats:
        return (self._luck[: len(slate)] < means).astype(float)
