"""Ways to turn a data set into visits."""

from collections.abc import Iterator, Sequence

import numpy as np

from policy.arrays import Floats, Rows
from policy.worlds.base import FULL_CLOUDS, ROUND_BY_ROUND, START, Visit, World, WorldEvent
from policy.worlds.dataset import Dataset
from schemas import limits
from schemas.errors import UserError
from schemas.events import TagEvent

OTHERS = 24
COLD_LIKES = 5  # an item with fewer earlier likes is cold
# With a visit for every rating and no repeats, each policy would end up showing everything.
RATINGS_PER_VISIT = 5


def _catalogue(data: Dataset) -> Iterator[WorldEvent]:
    """Those with nothing but an id are left out: a request introduces them as well."""
    for item in data.items:
        if item.title or item.features or item.image or item.embedding:
            yield item.model_copy(update={"time": START})
    for user in data.users:
        if user.features:
            yield user.model_copy(update={"time": START})


class OneAmongMany(World):
    """The 1+24 protocol: each like in time order, offered among 24 items that its user never liked.

    The reward is 1 if the liked item is chosen, and the user's tags on it follow whether it is or not. The
    others are drawn evenly, or if `hard` in proportion to their likes, so that popularity gives little away.
    """

    settings = ROUND_BY_ROUND | FULL_CLOUDS

    def __init__(self, data: Dataset, seed: int, *, hard: bool = False) -> None:
        self.data = data
        self.seed = seed
        self._likes = np.flatnonzero(data.liked)
        self.rounds = len(self._likes)
        if not self.rounds:
            raise UserError(f"{data.name} has no rating above 3 and no tag; give a data set with some")
        self._urn = data.item[self._likes] if hard else np.unique(data.item)

    def _events(self) -> Iterator[WorldEvent]:
        data, rng = self.data, np.random.default_rng([self.seed, 2])
        yield from _catalogue(data)
        liked = [set(data.item[pairs].tolist()) for pairs in data.by_user(self._likes)]
        drawable = len(np.unique(self._urn))
        likes = [0] * len(data.items)
        for number, pair in enumerate(data.in_time_order(self._likes, rng)):
            user, item = int(data.user[pair]), int(data.item[pair])
            offered = self._others(liked[user], min(OTHERS, drawable - len(liked[user])), rng)
            offered.insert(rng.integers(len(offered) + 1), item)
            visit = _LikeVisit(self, number, user, item, data.item_ids[offered].tolist())
            visit.cold = likes[item] < COLD_LIKES
            likes[item] += 1
            yield visit

    def _others(self, liked: set[int], count: int, rng: np.random.Generator) -> list[int]:
        others: dict[int, None] = {}
        while len(others) < count:
            drawn = self._urn[rng.integers(len(self._urn), size=2 * OTHERS)].tolist()
            others.update({item: None for item in drawn if item not in liked})
        return list(others)[:count]


class _LikeVisit(Visit):
    """An offer of one item that the user liked among others."""

    def __init__(self, world: OneAmongMany, number: int, user: int, item: int, offered: list[str]) -> None:
        data = world.data
        super().__init__(world, number, data.users[user].user_id, offered)
        self.truth = data.cloud_truth(user, item)
        self._liked = data.items[item].item_id
        self._tags = data.tags.get((user, item))

    def means(self, item_ids: Sequence[str]) -> Floats:
        return np.array([item_id == self._liked for item_id in item_ids], dtype=float)

    def bounds(self, candidates: Sequence[str]) -> tuple[float, float]:
        return 1.0, 1 / len(self.offered)

    def taggings(self, slate: Sequence[str], rewards: Floats) -> list[TagEvent]:
        return [self.tagging(self._liked, self._tags)] if self._tags else []


class RatedItems(World):
    """The O³ERS paper's MovieLens protocol: the candidates are all that the visitor ever rated.

    The reward is 1 for a liked item, and the user's tags on the chosen one follow. With `repeats`, as in the
    paper, one liked item can be chosen for ever. Without, an item leaves the user's candidates once a visit
    has responded to it, so the next visit should be drawn after that.
    """

    def __init__(self, data: Dataset, seed: int, *, repeats: bool = True) -> None:
        if data.liked.all():
            raise UserError(f"{data.name} has no rating of 3 or less, so every choice is right; use 1+24")
        self.data = data
        self.seed = seed
        self.repeats = repeats
        self.rounds = -(-len(data.liked) // RATINGS_PER_VISIT)

    def _events(self) -> Iterator[WorldEvent]:
        data, rng = self.data, np.random.default_rng([self.seed, 3])
        yield from _catalogue(data)
        everything = np.arange(len(data.liked))
        shelves = [_Shelf(data, pairs[: limits.CANDIDATES]) for pairs in data.by_user(everything)]
        for number, pair in enumerate(data.in_time_order(everything, rng)[::RATINGS_PER_VISIT]):
            user = int(data.user[pair])
            yield _RatedVisit(self, number, user, shelves[user])


class _Shelf:
    """One user's rated items."""

    def __init__(self, data: Dataset, pairs: Rows) -> None:
        items = data.item[pairs]
        self.rows = dict(zip(data.item_ids[items].tolist(), items.tolist(), strict=True))
        self.liked = set(data.item_ids[items[data.liked[pairs]]].tolist())
        self.left = dict.fromkeys(self.rows)


class _RatedVisit(Visit):
    """An offer of the rated items that the user has not been shown yet."""

    def __init__(self, world: RatedItems, number: int, user: int, shelf: _Shelf) -> None:
        super().__init__(world, number, world.data.users[user].user_id, list(shelf.left))
        self._world = world
        self._user = user
        self._shelf = shelf

    def means(self, item_ids: Sequence[str]) -> Floats:
        return np.array([item_id in self._shelf.liked for item_id in item_ids], dtype=float)

    def bounds(self, candidates: Sequence[str]) -> tuple[float, float]:
        # Random's share is of the whole shelf: what this policy has used up is no handicap of random's.
        liked = self._shelf.liked
        return float(not liked.isdisjoint(candidates)), len(liked) / len(self._shelf.rows)

    def rewards(self, slate: Sequence[str], means: Floats) -> Floats:
        if not self._world.repeats:
            for item_id in slate:
                self._shelf.left.pop(item_id, None)
        return means

    def taggings(self, slate: Sequence[str], rewards: Floats) -> list[TagEvent]:
        tags = (self._world.data.tags.get((self._user, self._shelf.rows[item_id])) for item_id in slate)
        return [self.tagging(item_id, given) for item_id, given in zip(slate, tags, strict=True) if given]
