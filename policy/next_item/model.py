"""The next-item model's face: it learns interactions, and scores and finds items for a visitor."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.candidates import Candidates, KeyIndex
from policy.next_item import history
from policy.next_item.profile import Profile
from policy.state import State
from policy.visitor import Visitor
from schemas.log import Interaction, SessionLink

_DISLIKED = -20.0
_LIKENESS = 3.0


class NextItem:
    """Predicts the item that a visitor takes next. All that it learns lives in tables of `state`."""

    def __init__(self, state: State, feature_size: int) -> None:
        self.vector_size = feature_size + 1
        self._histories = history.Histories(state)
        self._items = state.table("next_item.items", "item", {"serial": 0, "count": 0.0})
        self._totals = state.table("next_item.totals", "shared", {"serials": 0})

    @property
    def has_learned(self) -> bool:
        """False until the first interaction."""
        return bool(len(self._items))

    def learn(self, interaction: Interaction) -> None:
        row = self._items.touch(interaction.item_id)
        if not self._items["serial"][row]:
            totals = self._totals.touch()
            self._totals["serials"][totals] += 1
            self._items["serial"][row] = self._totals["serials"][totals]
        serial = int(self._items["serial"][row])
        visitor = self._histories.touch(interaction.user_id, interaction.session_id)
        if interaction.reward < 0:
            history.dislike(visitor, serial)
        else:
            history.add(visitor, serial, int(min(max(interaction.time, 0), 2**32 - 1)), history.WEIGHT_UNIT)
            self._items["count"][row] += 1

    def describe(self, item_id: str, vector: Vectors) -> None:
        """Takes an item's features."""

    def link(self, link: SessionLink) -> None:
        self._histories.link(link.session_id, link.user_id)

    def profile(self, visitor: Visitor, time: float, catalog: Candidates) -> Profile:
        """Reads the visitor's history. `catalog` gives the catalogue's index and vectors, and its rows are ignored."""
        stored = self._histories.read(visitor.user_id, visitor.session_id)
        named = visitor.similar_to or [*reversed(visitor.recent_items), *self._ids(stored["serials"][0])]
        rows = _rows(catalog.index, list(named))
        taste = 0.8 ** np.arange(len(rows)) @ catalog.all_vectors[rows]
        query = np.append(_LIKENESS * taste / (np.linalg.norm(taste) or 1), 0 if visitor.similar_to else 1)
        disliked = _rows(catalog.index, self._ids(stored["dislikes"][0]))
        return Profile(catalog, rows, disliked, query.astype(np.float32))

    def score(self, profile: Profile, candidates: Candidates) -> Floats:
        """The priors: log(items × P(the visitor takes this one next)), so 0 is an average item.

        An item's does not depend on the other candidates.
        """
        priors = (self.item_vectors(candidates) @ profile.query).astype(np.float64)
        if candidates.index is profile.catalog.index and len(profile.disliked):
            priors[np.isin(candidates.rows, profile.disliked)] = _DISLIKED
        return priors

    def because(self, profile: Profile, slate: Candidates) -> list[list[str]]:
        """For each item, up to three of the visitor's own that did most for it, strongest first."""
        ids = profile.catalog.index.ids
        shares = slate.vectors() @ profile.catalog.all_vectors[profile.history].T
        shares *= 0.8 ** np.arange(len(profile.history))
        return [[ids[profile.history[k]] for k in np.argsort(-each)[:3] if each[k] > 0] for each in shares]

    def neighbours(self, profile: Profile, most: int) -> Rows:
        """Distinct rows of the catalogue that people take around the visitor's items, best first."""
        return np.empty(0, np.intp)

    def popular(self, index: KeyIndex, most: int) -> Rows:
        """Distinct rows of the catalogue that are trending or popular, best first."""
        counts = self._items["count"][: len(self._items.keys)]
        rows = np.argsort(-counts, kind="stable")[:most]
        return _rows(index, [key for row in rows.tolist() if (key := self._items.keys[row])])

    def item_vectors(self, items: Candidates) -> Vectors:
        """(n, vector_size), for a search by inner product with `Profile.query`."""
        counts = self._items["count"][self._items.lookup(items)]
        return np.column_stack([items.vectors(), np.log1p(counts)]).astype(np.float32)

    def watch(self) -> set[str]:
        """A set that gains the id of each item whose vector learning changes. Its owner empties it."""
        return self._items.watch()

    def _ids(self, serials: Rows) -> list[str]:
        rows = (np.flatnonzero(self._items["serial"] == serial) for serial in serials[serials > 0])
        return [key for found in rows for row in found if (key := self._items.keys[row])]


def _rows(index: KeyIndex, item_ids: list[str]) -> Rows:
    return np.array([index.rows[each] for each in dict.fromkeys(item_ids) if each in index.rows], np.intp)
