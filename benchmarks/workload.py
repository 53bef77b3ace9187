"""The catalogue, visitors and history that the speed benchmarks share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.base import Sizes
from policy.candidates import Candidates
from schemas.log import Entry, Item, Observation, Tagging, TagUse

ITEMS, USERS, TAGS = 20_000, 2_000, 3_000
CANDIDATES, SLATE, CLOUD = 1_024, 14, 10
IMPRESSIONS = 100_000
SIZES = Sizes(32, 24)
FEATURES = "benchmark"  # the feature set's key


class Visit(NamedTuple):
    user: int
    candidates: Rows


class Workload:
    """Dense unit vectors. Clicks follow an item's quality and its fit with the user; tags follow Zipf's law."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self.users, self.items = self._unit(USERS, SIZES.user), self._unit(ITEMS, SIZES.item)
        self.user_ids, self.item_ids = [f"u{n}" for n in range(USERS)], [f"i{n}" for n in range(ITEMS)]
        self.catalogue = Candidates.of(list(self.item_ids), self.items)
        popularity = 1 / np.arange(1, TAGS + 1)
        drawn = self._rng.choice(TAGS, (ITEMS, 20), p=popularity / popularity.sum())
        self.item_tags = [[f"tag{tag}" for tag in dict.fromkeys(tags)] for tags in drawn.tolist()]
        self._outcomes = 0

    def visits(self, count: int) -> list[Visit]:
        rng = self._rng
        return [
            Visit(int(rng.integers(USERS)), rng.choice(ITEMS, CANDIDATES, replace=False))
            for _ in range(count)
        ]

    def clicks(self, user: int, shown: Rows) -> Floats:
        items = self.items[shown]
        odds = np.exp(-2 + 3 * items[:, 0] + 4 * items @ self.users[user, : SIZES.item])
        return (self._rng.random(len(shown)) < odds / (1 + odds)).astype(float)

    def outcomes(self, count: int) -> list[Observation]:
        """Of random slates, a second apart."""
        outcomes = []
        for number in range(self._outcomes, self._outcomes + count):
            user, shown = int(self._rng.integers(USERS)), self._rng.choice(ITEMS, SLATE, replace=False)
            outcomes.append(
                Observation(
                    request_id=f"r{number}",
                    user_id=self.user_ids[user],
                    policy="main",
                    kind="timeout",
                    time=float(number),
                    decided_at=float(number),
                    item_ids=[self.item_ids[item] for item in shown],
                    positions=list(range(1, SLATE + 1)),
                    rewards=self.clicks(user, shown).tolist(),
                    vectors={FEATURES: (self.users[user].tobytes(), self.items[shown].tobytes())},
                )
            )
        self._outcomes += count
        return outcomes

    def history(self) -> Iterator[Entry]:
        """The catalogue, then `IMPRESSIONS` impressions. After each slate its visitor tags one item."""
        for n, item_id in enumerate(self.item_ids):
            yield Item(
                item_id, n, 0.0, 0.0, tags=self.item_tags[n], vectors={FEATURES: self.items[n].tobytes()}
            )
        used = set()
        for seen in self.outcomes(-(-IMPRESSIONS // SLATE)):
            yield seen
            user_id, item_id = str(seen.user_id), seen.item_ids[0]
            tags = self.item_tags[self.catalogue.index.rows[item_id]][:3]
            uses = [TagUse(tag, tag, 1, int((user_id, tag) not in used)) for tag in tags]
            used.update((user_id, tag) for tag in tags)
            yield Tagging(user_id, item_id, seen.time, uses)

    def _unit(self, count: int, size: int) -> Vectors:
        vectors = self._rng.normal(size=(count, size))
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
