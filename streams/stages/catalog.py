"""The items as a decider holds them, and the live pool among them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Rows, Vectors
from policy.candidates import Candidates, KeyIndex
from policy.features.base import FeatureSet
from schemas.log import Item

NO_AUTHOR = 0
_FACTS = np.dtype(
    [("number", np.uint32), ("author", np.int32), ("born", np.float64), ("live", np.bool_)], align=True
)


class Catalog:
    def __init__(self, feature_sets: Iterable[FeatureSet]) -> None:
        self.index = KeyIndex()
        self._facts = np.zeros(64, _FACTS)
        self._vectors = {each.key: np.zeros((64, each.sizes.item), np.float32) for each in feature_sets}
        self._authors: dict[str | None, int] = {None: NO_AUTHOR}
        self._by_author: dict[int, set[int]] = defaultdict(set)
        self._pool: tuple[Rows, NDArray[np.float64]] | None = (
            None  # live rows, oldest first, and their births
        )

    def put(self, item: Item) -> None:
        row = self.index.add(item.item_id)
        if row == len(self._facts):
            self._facts = _grown(self._facts)
            self._vectors = {key: _grown(vectors) for key, vectors in self._vectors.items()}
        _, old_author, old_born, was_live = self._facts[row].item()
        if (old_born, was_live) != (item.born, not item.removed):
            self._pool = None
        author = self._authors.setdefault(item.author_id, len(self._authors))
        self._by_author[old_author].discard(row)
        if author != NO_AUTHOR:
            self._by_author[author].add(row)
        self._facts[row] = item.number, author, item.born, not item.removed
        for key, vectors in self._vectors.items():
            vectors[row] = np.frombuffer(item.vectors[key], np.float32) if key in item.vectors else 0

    def pool(self, born_since: float | None = None) -> Rows:
        if self._pool is None:
            live = np.flatnonzero(self._facts["live"])
            # Every decider puts them in one order, so that one request draws one sample.
            live = live[np.lexsort((self._facts["number"][live], self._facts["born"][live]))]
            self._pool = live, self._facts["born"][live]
        rows, born = self._pool
        return rows if born_since is None else rows[born.searchsorted(born_since) :]

    def rows_of(self, item_ids: Iterable[str]) -> set[int]:
        rows = self.index.rows
        return {rows[item_id] for item_id in item_ids if item_id in rows}

    def rows_or_new(self, item_ids: Iterable[str]) -> Rows:
        """-1 for an item that is not known."""
        rows = self.index.rows
        return np.array([rows.get(item_id, -1) for item_id in item_ids], np.intp)

    def rows_by(self, author_id: str | None) -> set[int]:
        return self._by_author.get(self._authors.get(author_id, NO_AUTHOR), set())

    def given(self, item_ids: list[str], blocked: set[int]) -> tuple[list[str], Rows]:
        """Those of a request's own candidates that may be shown, and their rows: -1 for a new item."""
        rows = self.rows_or_new(item_ids)
        allowed = (rows < 0) | self._facts["live"][rows]
        if blocked:
            allowed &= ~np.isin(rows, list(blocked))
        if allowed.all():
            return item_ids, rows
        return [item_ids[place] for place in np.flatnonzero(allowed).tolist()], rows[allowed]

    def candidates(self, features: str, rows: Rows, given_ids: list[str] | None) -> Candidates:
        if given_ids is None or (rows >= 0).all():
            return Candidates(self.index, rows, self._vectors[features])
        return Candidates.of(given_ids, self.vectors(features, rows))

    def vectors(self, features: str, rows: Rows) -> Vectors:
        vectors = self._vectors[features].take(rows, axis=0)
        vectors[rows < 0] = 0
        return vectors

    def authors(self, rows: Rows) -> Rows:
        return np.where(rows < 0, NO_AUTHOR, self._facts["author"][rows])

    def numbers(self, rows: Rows) -> bytes:
        return self._facts["number"][rows].tobytes()


def _grown(array: NDArray[Any]) -> NDArray[Any]:
    grown = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
