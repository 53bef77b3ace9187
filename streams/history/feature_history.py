"""What sets are fitted and trained on: items, users, contexts and impressions, gathered from the log's entries."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from policy.features.base import Metadata
from policy.features.fields import item_metadata, user_metadata
from policy.features.training.examples import Impression
from schemas.log import Entry, Item, Observation, User

_CONTEXTS = 50_000


@dataclass(slots=True)
class _Slate:
    """A decision's user, and its impressions by item."""

    user_id: str | None
    user: Metadata
    impressions: dict[str, Impression] = field(default_factory=dict)


class History:
    """The items, users and contexts that entries describe, and the latest impressions, up to `most_impressions`."""

    def __init__(self, most_impressions: int = 0) -> None:
        self.items: dict[str, Item] = {}
        self.users: dict[str, Metadata] = {}
        self.contexts: deque[Metadata] = deque(maxlen=_CONTEXTS)
        self.skipped = 0
        self._slates: OrderedDict[tuple[str, float], _Slate] = OrderedDict()
        self._erased: dict[str | None, float] = {}
        self._room = most_impressions

    def add(self, *entries: Entry) -> None:
        for entry in entries:
            if isinstance(entry, Item):
                self.items[entry.item_id] = replace(entry, vectors={})
            elif isinstance(entry, User) and entry.removed:
                self.users.pop(entry.user_id, None)
                self._erased[entry.user_id] = entry.time
            elif isinstance(entry, User):
                self.users[entry.user_id] = entry.features
            elif isinstance(entry, Observation):
                self._observe(entry)

    def _observe(self, seen: Observation) -> None:
        key = seen.request_id, seen.decided_at
        slate = self._slates.get(key)
        if slate is None and seen.kind != "correction":
            user = user_metadata(self.users.get(seen.user_id or "", {}), seen.context, seen.decided_at)
            slate = self._slates[key] = _Slate(seen.user_id, user)
        if slate is None:
            return
        for item_id, reward in zip(seen.item_ids, seen.rewards, strict=True):
            if item_id in slate.impressions:
                slate.impressions[item_id].reward += reward
            elif seen.kind != "correction":
                item = self.items.get(item_id) or Item(item_id, 0, 0.0, 0.0)
                slate.impressions[item_id] = Impression(slate.user, item, reward)
                self._room -= 1
        while self._room < 0:
            self._room += len(self._slates.popitem(last=False)[1].impressions)

    def impressions(self) -> list[Impression]:
        """Without those of users who were erased since."""
        return [
            impression
            for (_, decided_at), slate in self._slates.items()
            if slate.user_id not in self._erased or decided_at > self._erased[slate.user_id]
            for impression in slate.impressions.values()
        ]

    def live_items(self) -> list[Item]:
        return [item for item in self.items.values() if not (item.removed or item.implied)]

    def user_examples(self) -> list[Metadata]:
        """Each user once and each context once, so that busy visitors do not choose the vocabularies."""
        return [*self.users.values(), *self.contexts]

    def item_examples(self) -> list[Metadata]:
        return list(map(item_metadata, self.live_items()))
