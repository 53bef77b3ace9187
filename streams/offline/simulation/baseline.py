"""What a platform could do with counts alone: greedy popularity, and smoothed-count clouds."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from policy.worlds.base import Visit, World
from schemas.config.loop import SlateConfig
from schemas.events import Click, ItemEvent, TagEvent, UserEvent
from schemas.tags import tag_key
from streams.offline.simulation.measures import CLOUD

SMOOTHING = 0.1


class SmoothedCounts:
    """A tag's weight is the user's count of it times the item's, each plus 0.1. Commoner tags win ties."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._columns: dict[str, int] = {}
        self._overall = np.zeros(64)
        self._of_user = defaultdict[str, Counter[int]](Counter)
        self._of_item = defaultdict[str, Counter[int]](Counter)

    def count(self, user_id: str | None, item_id: str, tags: Iterable[str]) -> None:
        for key in map(tag_key, tags):
            column = self._columns.setdefault(key, len(self._keys))
            if column == len(self._keys):
                self._keys.append(key)
            if column == len(self._overall):
                self._overall = np.pad(self._overall, (0, column))
            self._overall[column] += 1
            self._of_item[item_id][column] += 1
            if user_id is not None:
                self._of_user[user_id][column] += 1

    def cloud(self, user_id: str, item_id: str) -> list[str]:
        weights = SMOOTHING**2 + 1e-12 * self._overall[: len(self._keys)]
        for counts in (self._of_user[user_id], self._of_item[item_id]):
            weights[list(counts)] *= 1 + np.fromiter(counts.values(), float, len(counts)) / SMOOTHING
        top = np.argpartition(-weights, CLOUD)[:CLOUD] if len(weights) > CLOUD else np.arange(len(weights))
        return [self._keys[column] for column in top[np.argsort(-weights[top], kind="stable")]]


class Baseline:
    """Shows the candidates with the best mean reward so far, under the cooldown and hand-over of a policy."""

    def __init__(self, world: World, slate: SlateConfig) -> None:
        self._slate = slate
        self._hand_over = world.hand_over
        self._rng = np.random.default_rng([world.seed, 9])
        self._impressions = Counter[str]()
        self._rewards = defaultdict[str, float](float)
        self._means: dict[str, float] = {}
        self._changed: set[str] = set()
        self._session = 0.0
        self._resting = defaultdict[str | None, dict[str, float]](dict)  # until when, by user
        self._users: dict[str | None, str] = {}  # by request
        self._clouds = SmoothedCounts()

    def handle(self, event: ItemEvent | UserEvent | Click | TagEvent) -> None:
        if isinstance(event, Click) and event.request_id:
            self._rewards[event.item_id] += 1.0 if event.reward is None else event.reward
            self._changed.add(event.item_id)
            if event.request_id in self._users:
                resting = self._resting_for(self._users[event.request_id])
                resting[event.item_id] = (event.time or 0.0) + self._slate.cooldown
        elif isinstance(event, TagEvent):
            self._clouds.count(event.user_id, event.item_id, event.tags)
        elif isinstance(event, ItemEvent):
            self._clouds.count(None, event.item_id, event.tags or ())

    def decide(self, visit: Visit) -> tuple[list[str], list[str]]:
        session = visit.time // self._hand_over if self._hand_over else visit.time
        if session != self._session:
            self._means.update({i: self._rewards[i] / self._impressions[i] for i in self._changed})
            self._changed.clear()
            self._session = session
        candidates = visit.request.candidates or self._sample(visit)
        means = np.array([self._means.get(item_id, 0.0) for item_id in candidates])
        ranking = np.lexsort((self._rng.random(len(means)), means))[::-1]
        slate = [candidates[place] for place in ranking[: visit.size]]
        self._impressions.update(slate)
        self._changed.update(slate)
        return slate, candidates

    def cloud(self, visit: Visit, item_id: str) -> list[str]:
        return self._clouds.cloud(visit.user_id, item_id)

    def _resting_for(self, user_id: str) -> dict[str, float]:
        return self._resting[user_id if self._slate.cooldown_scope == "user" else None]

    def _sample(self, visit: Visit) -> list[str]:
        self._users[visit.request.request_id] = visit.user_id
        resting, now = self._resting_for(visit.user_id), visit.time
        pool = [item_id for item_id in visit.offered if resting.get(item_id, now) <= now]
        return [pool[place] for place in self._rng.permutation(len(pool))[: self._slate.candidates].tolist()]
