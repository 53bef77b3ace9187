"""A small world that any learner should do well in, and a log of all that can happen there."""

from collections.abc import Iterator

import numpy as np

from policy.arrays import Floats, Rows
from policy.base import Sizes
from policy.candidates import Candidates
from policy.conformance.subject import FEATURES, outcome, scores_of, unit
from policy.model import Model
from schemas.log import Entry, Item, Observation, Tagging, TagUse, User

PACE = 60.0  # seconds between visits


class Market:
    """Some items are better for everyone, and tastes differ on top. Features, if any, tell of both."""

    sizes = Sizes(4, 6)

    def __init__(self, features: bool = True, users: int = 12, items: int = 20) -> None:
        self.rng = rng = np.random.default_rng(0)
        tastes, traits = unit(rng.normal(size=(users, 4))), unit(rng.normal(size=(items, 6)))
        self.chances: Floats = 1 / (1 + np.exp(1.5 - 4 * traits[:, 5] - 2 * tastes @ traits[:, :4].T))
        self.user_ids, self.users = [f"user{n}" for n in range(users)], tastes * features
        self.item_ids, self.items = [f"item{n}" for n in range(items)], traits * features
        self.candidates = Candidates.of(list(self.item_ids), self.items)

    def catalogue(self) -> list[Item]:
        return [self._item(n, 0.0) for n in range(len(self.items))]

    def scores(self, model: Model, user: int, seed: int = 0) -> Floats:
        return scores_of(model, self.user_ids[user], self.users[user], self.candidates, seed)

    def outcome(self, visit: int, user: int, shown: Rows, rewards: Floats, late: bool = False) -> Observation:
        ids = [self.item_ids[n] for n in shown]
        who, vector = self.user_ids[user], self.users[user]
        return outcome(str(visit), visit * PACE, who, vector, ids, self.items[shown], rewards.tolist(), late)

    def clicks(self, user: int, shown: Rows) -> Floats:
        return np.where(self.rng.random(len(shown)) < self.chances[user, shown], 1.0, 0.0)

    def log(self, visits: int) -> Iterator[Entry]:
        """Random slates, with late clicks, anonymous visits, tags, changed features and removals."""
        rng, tagged = self.rng, set()
        yield from self.catalogue()
        for visit in range(visits):
            time, user = visit * PACE, int(rng.integers(len(self.users)))
            shown = rng.choice(len(self.items), 3, replace=False)
            item, rewards = int(shown[0]), self.clicks(user, shown)
            seen = self.outcome(visit, user, shown, rewards)
            if visit % 11 == 10:
                seen.user_id = None
            yield seen
            if visit % 29 == 28:
                yield Item(self.item_ids[item], item, time, 0.0, removed=True)
            elif visit % 13 == 12:
                self.items[item] = unit(self.items[item] * rng.uniform(0.5, 1.5, self.sizes.item))
                yield self._item(item, time)
            if visit % 37 == 36:
                yield User(self.user_ids[user], time, removed=True)
            if visit % 5 == 4 and seen.user_id and not rewards[0]:
                yield self.outcome(visit, user, shown[:1], np.ones(1), late=True)
            if visit % 4 == 3 and (user, tag := f"tag{item % 5}") not in tagged:
                tagged.add((user, tag))
                yield Tagging(self.user_ids[user], self.item_ids[item], time, [TagUse(tag, tag, 1, 1)])

    def _item(self, n: int, time: float) -> Item:
        return Item(self.item_ids[n], n, time, 0.0, vectors={FEATURES: self.items[n].tobytes()})
