"""Keeps vector indexes in step with a catalogue and a model. They are derived, and no part of any checksum."""

from collections.abc import Callable

import numpy as np

from policy.arrays import Rows, Vectors
from policy.model import Model
from policy.retrieval.catalog import Catalog
from policy.retrieval.vectors import VectorIndex

_AT_ONCE = 16_384  # rows, which bounds the memory for their vectors
_SWEPT = 128  # rows that are read again with each change


class FollowingIndex(VectorIndex):
    """An index of the vectors that `read` gives for rows of a catalogue, which follows changes to its items.

    Each change also has a few more rows read and regrouped, in rotation, so that slow drift is followed too.
    """

    def __init__(self, catalog: Catalog, size: int, read: Callable[[Rows], Vectors]) -> None:
        super().__init__(size)
        self._catalog, self._read = catalog, read
        self._changed = catalog.watch()
        self._next = self._swept = 0  # the first row that is not read yet, and the sweep's next

    def update(self, most: int | None = None) -> None:
        """Takes in up to `most` changed rows, or all."""
        known = len(self._catalog.index.ids)
        self.reserve(known)
        left = known if most is None else most
        rows = np.unique(np.array(self._take_changed(left), np.intp))
        new = np.arange(self._next, min(known, self._next + max(left - len(rows), left // 2)))
        rows = np.concatenate([rows[rows < self._next], new])
        self._next += len(new)
        for first in range(0, len(rows), _AT_ONCE):
            self.put(rows[first : first + _AT_ONCE], self._read(rows[first : first + _AT_ONCE]))
        if len(rows):
            swept = np.arange(self._swept, min(self._swept + _SWEPT, self._next))
            self.put(swept, self._read(swept), regroup=True)
            self._swept = (self._swept + len(swept)) % self._next

    def _take_changed(self, most: int) -> list[int]:
        return [self._changed.pop() for _ in range(min(most, len(self._changed)))]


class FeatureIndex(FollowingIndex):
    """The items' vectors in one feature set."""

    def __init__(self, catalog: Catalog, features: str, size: int) -> None:
        super().__init__(
            catalog, size, lambda rows: np.pad(catalog.vectors(features, rows), ((0, 0), (0, 1)))
        )


class EmbeddingIndex(FollowingIndex):
    """The items' vectors as a policy's next-item model has learned them."""

    def __init__(self, catalog: Catalog, model: Model) -> None:
        super().__init__(catalog, model.next_item.vector_size - 1, self._vectors)
        self._model, self._learned = model, model.next_item.watch()
        self._learned.clear()

    def follow(self, model: Model) -> None:
        """Goes over to another generation, whose vectors replace the old ones as `update` gets to them."""
        if model is not self._model:
            self._model, self._learned, self._next = model, model.next_item.watch(), 0
            self._learned.clear()

    def _vectors(self, rows: Rows) -> Vectors:
        return self._model.next_item.item_vectors(self._catalog.candidates(self._model.spec.features, rows))

    def _take_changed(self, most: int) -> list[int]:
        item_ids = [self._learned.pop() for _ in range(min(most, len(self._learned)))]
        return [*super()._take_changed(most), *self._catalog.rows_of(item_ids)]
