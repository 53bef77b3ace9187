"""Tag clouds: the tags of an item, weighted for the user who is shown it."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Floats, Rows, Vectors
from policy.base import Policy
from policy.candidates import Candidates
from policy.clouds import counts
from policy.clouds.rules import CloudRules
from policy.clouds.vocabulary import Vocabulary, spelling_id, tag_id
from policy.state import UNSEEN, State
from schemas.log import Tagging
from schemas.tags import tag_key

__all__ = ["CloudRules", "Clouds"]

Cloud = list[dict[str, Any]]

SUGGESTED = 0.1  # an item's own tags weigh more than this, and suggestions no more
# A tag's claim to a place in a cloud. Counts are flattened, since the first use says the most.
_FLATTEN = 0.2
_PER_OWN_USE = 3.0  # what each use by this visitor adds to a tag of the item, which has 1 by itself
_HABIT = 120.0  # a visitor's tag, divided by their uses of all tags: a few tags say more than hundreds
_COMMON = 1e-3  # the site's commonest tags only fill places that would stay empty


class Clouds:
    def __init__(self, state: State, policy: Policy[Any]) -> None:
        self._policy = policy
        self._vocabulary = Vocabulary(state)
        self._users, self._items = counts.user_counts(state), counts.item_counts(state)

    def learn(self, tagging: Tagging) -> None:
        users, items = self._users, self._items
        for use in tagging.tags:
            if use.uses:
                self._vocabulary.use(use)
                counts.count(users, tagging.user_id, tag_id(use.key), use.uses)
                counts.count(items, tagging.item_id, tag_id(use.key), use.uses)
        if users.find(tagging.user_id):
            row = users.touch(tagging.user_id)
            total = users["total"][row] + sum(use.uses for use in tagging.tags)
            users["total"][row] = max(total, users["uses"][row].sum())
        withdrawn = [use.key for use in tagging.tags if use.uses < 0]
        counts.free(users, tagging.user_id, [tag_id(key) for key in withdrawn])
        unused = [tag_id(key) for key in withdrawn if not self._vocabulary.tags.find(key)]
        counts.free(items, tagging.item_id, unused)

    def describe(self, item_id: str, catalogue_tags: list[str]) -> None:
        """Replaces the item's catalogue tags."""
        wanted: dict[str, str] = {}
        for spelling in catalogue_tags:
            if len(wanted) < counts.CATALOGUE_SLOTS and (key := tag_key(spelling)):
                wanted.setdefault(key, " ".join(spelling.split()))
        items = self._items
        if not wanted and not items["listed"][items.find(item_id)]:
            return
        row = items.touch(item_id)
        slots = zip(items["ids"][row].tolist(), items["spellings"][row].tolist(), strict=True)
        before = {tag: spelt for tag, spelt in slots if spelt}
        for tag, spelt in before.items():
            self._vocabulary.delist(tag, spelt)
        items["spellings"][row] = 0
        for key, spelling in reversed(wanted.items()):
            self._vocabulary.enlist(key, spelling)
            counts.to_front(items, row, tag_id(key))
            items["spellings"][row, 0] = spelling_id(spelling)
        items["listed"][row] = len(wanted)
        counts.free(items, item_id, list(before))

    def explain(
        self, user_id: str | None, user_vector: Vectors, items: Candidates, size: int, rules: CloudRules
    ) -> list[Cloud]:
        """Each item's cloud, heaviest tag first."""
        vocabulary = self._vocabulary
        if not size or not len(vocabulary.tags):
            return [[] for _ in range(len(items))]
        vocabulary.refresh()
        tags, claims, own = self._claims(self._users.find(user_id), self._items.lookup(items), rules)
        each = np.arange(len(items))[:, None]
        best = np.argsort(-claims, axis=1, kind="stable")[:, :size]
        claims, own = claims[each, best], best < own
        chosen = claims > 0
        if not chosen.any():
            return [[] for _ in range(len(items))]
        spans = list(pairwise([0, *chosen.sum(axis=1).cumsum().tolist()]))
        keys: list[Any] = list(map(vocabulary.tags.keys.__getitem__, tags[each, best][chosen].tolist()))
        fit = self._policy.tag_affinity(user_id, user_vector, items, [keys[a:b] for a, b in spans])
        if fit is not None:
            claims[chosen] *= 1 + np.concatenate(fit).clip(-0.5, 1)
        weights = _weights(claims, own)
        order = np.lexsort((-weights[chosen], np.nonzero(chosen)[0])).tolist()
        values, spelling = weights[chosen].tolist(), vocabulary.spelling
        entries = [{"tag": spelling.get(keys[n], keys[n]), "weight": values[n]} for n in order]
        return [entries[a:b] for a, b in spans]

    def _claims(self, user: int, rows: Rows, rules: CloudRules) -> tuple[Rows, Floats, int]:
        """Rows of tags and their claims, both (items, tags), and how many columns hold the items' own."""
        items, vocabulary = self._items, self._vocabulary
        ids = items["ids"][rows]
        width = int(np.count_nonzero(ids.any(axis=0)))
        ids, listed = ids[:, :width], items["spellings"][rows, :width] > 0
        tags = vocabulary.rows(ids.ravel()).reshape(ids.shape)
        allowed = rules.allow(ids, vocabulary.tags["taggers"][tags], listed) & (tags != UNSEEN)
        claims = (items["uses"][rows, :width] + listed) ** _FLATTEN * allowed
        habits, uses = self._users["ids"][user], self._users["uses"][user]
        habit = _HABIT / (1 + self._users["total"][user])
        if user != UNSEEN:
            by_id = habits.argsort()
            slots = by_id.take(habits.searchsorted(ids, sorter=by_id), mode="clip")
            own = uses[slots] * (habits[slots] == ids)
            claims += (
                (claims > 0) * own * (_PER_OWN_USE * claims + habit / np.maximum(own, 1) ** (1 - _FLATTEN))
            )
        # An item that the catalogue describes is not guessed at.
        if not rules.suggestions or (described := items["listed"][rows] > 0).all():
            return tags, claims, width
        offered = dict(zip(habits.tolist(), (habit * uses**_FLATTEN).tolist(), strict=True))
        for rank, tag in enumerate(vocabulary.common.tolist()):
            offered[tag] = offered.get(tag, 0) + _COMMON / (1 + rank)
        more = np.fromiter(offered, np.uint64, len(offered))
        more_tags = vocabulary.rows(more)
        allowed = rules.allow(more, vocabulary.tags["taggers"][more_tags], False) & (more_tags != UNSEEN)
        absent = ~((ids[:, :, None] == more).any(axis=1) | described[:, None])
        suggested = np.fromiter(offered.values(), float, len(offered)) * allowed * absent
        return (
            np.hstack([tags, np.broadcast_to(more_tags, absent.shape)]),
            np.hstack([claims, suggested]),
            width,
        )


def _weights(claims: Floats, own: NDArray[np.bool_]) -> Floats:
    """In proportion to the claims, as far as the bands of own and suggested tags allow."""
    heaviest_own = (claims * own).max(axis=1, keepdims=True, initial=1e-12)
    heaviest_other = (claims * ~own).max(axis=1, keepdims=True, initial=1e-12)
    shares = claims / np.where(own, heaviest_own, heaviest_other)
    floor = 2 * SUGGESTED
    return np.where(own, floor + (1 - floor) * shares, SUGGESTED * (0.1 + 0.9 * shares)).round(3)
