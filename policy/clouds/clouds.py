"""Tag clouds: the tags of an item, weighted for the user who is shown it."""

from typing import Any

import numpy as np

from policy.arrays import Vectors
from policy.base import Policy
from policy.candidates import Candidates
from policy.clouds import counts
from policy.clouds.vocabulary import Vocabulary, spelling_id, tag_id
from policy.state import State
from schemas.config.loop import CloudsConfig
from schemas.log import Tagging
from schemas.tags import tag_key

Cloud = list[dict[str, Any]]


class CloudRules:
    """Which tags may be published. They apply when serving, so a change needs no relearning."""

    def __init__(self, config: CloudsConfig) -> None:
        self.blocked = frozenset(tag_key(spelling) for spelling in config.blocklist)
        self.min_taggers = config.min_taggers


class Clouds:
    def __init__(self, state: State, policy: Policy[Any]) -> None:
        self._policy = policy
        self._vocabulary = Vocabulary(state)
        self._users = state.table("cloud_users", "user", counts.blank_slots(counts.USER_SLOTS))
        # `spellings` is set in the slots of catalogue tags, and `listed` counts those.
        catalogue = {"spellings": np.zeros(counts.ITEM_SLOTS, np.uint32), "listed": 0}
        self._items = state.table(
            "cloud_items", "item", counts.blank_slots(counts.ITEM_SLOTS) | catalogue, pinned="listed"
        )

    def learn(self, tagging: Tagging) -> None:
        for use in tagging.tags:
            self._vocabulary.use(use)
            counts.count(self._users, tagging.user_id, tag_id(use.key), use.uses)
            counts.count(self._items, tagging.item_id, tag_id(use.key), use.uses)

    def describe(self, item_id: str, catalogue_tags: list[str]) -> None:
        """Replaces the item's catalogue tags."""
        wanted: dict[str, str] = {}
        for spelling in catalogue_tags:
            if len(wanted) < counts.CATALOGUE_SLOTS and (key := tag_key(spelling)):
                wanted.setdefault(key, spelling.strip())
        items = self._items
        if not wanted and not items["listed"][items.find(item_id)]:
            return
        row = items.touch(item_id)
        for tag, listed in zip(items["ids"][row].tolist(), items["spellings"][row].tolist(), strict=True):
            if listed:
                self._vocabulary.delist(tag, listed)
        items["spellings"][row] = 0
        for key, spelling in reversed(wanted.items()):
            self._vocabulary.enlist(key, spelling)
            counts.take_slot(items, row, tag_id(key))
            items["spellings"][row, 0] = spelling_id(spelling)
        items["listed"][row] = len(wanted)
        counts.tidy(items, item_id, row)

    def explain(
        self, user_id: str | None, user_vector: Vectors, items: Candidates, size: int, rules: CloudRules
    ) -> list[Cloud]:
        """Each item's cloud, heaviest tag first."""
        vocabulary = self._vocabulary
        vocabulary.refresh()
        user = self._users.find(user_id)
        own = dict(zip(self._users["ids"][user].tolist(), self._users["uses"][user].tolist(), strict=True))
        clouds = []
        for row in self._items.lookup(items).tolist():
            ids = self._items["ids"][row]
            found = []
            for slot, tag in enumerate(vocabulary.rows(ids).tolist()):
                key = vocabulary.tags.keys[tag]
                if key is None or key in rules.blocked or key not in vocabulary.commonest:
                    continue
                listed = bool(self._items["spellings"][row, slot])
                if listed or vocabulary.tags["taggers"][tag] >= rules.min_taggers:
                    weight = (int(self._items["uses"][row, slot]) + listed) * (1 + own.get(int(ids[slot]), 0))
                    found.append((weight, vocabulary.commonest[key]))
            found.sort(key=lambda pair: -pair[0])
            clouds.append([{"tag": tag, "weight": weight / found[0][0]} for weight, tag in found[:size]])
        return clouds
