"""Keeps a vector index in step with a catalogue and a model. It is derived, and no part of any checksum."""

import numpy as np

from policy.arrays import Rows, Vectors
from policy.model import Model
from policy.retrieval.catalog import Catalog
from policy.retrieval.vectors import VectorIndex

_AT_ONCE = 16_384  # rows, which bounds the memory for their vectors
_SWEPT = 64  # rows that are read again with each change
_FEATURES = 3.0  # their length in the index, so that cells go by them about as much as queries do


class ItemIndex(VectorIndex):
    """Each item's features, next-item embedding and bias, as one vector.

    Each change also has a few more rows read and regrouped, in rotation, so that slow drift is followed too.
    """

    def __init__(self, catalog: Catalog, model: Model) -> None:
        super().__init__(model.spec.sizes.item + model.next_item.vector_size - 1)
        self._catalog, self._changed = catalog, catalog.watch()
        self._swept = 0
        self._follow(model)

    def query(self, features: Vectors, embedding: Vectors | None = None) -> Vectors:
        """From weights for the features, and for `NextItem.item_vectors`."""
        query = np.zeros(self._size + 1, np.float32)
        query[: len(features)] = features / _FEATURES
        if embedding is not None:
            query[len(features) :] = embedding
        return query

    def update(self, model: Model, most: int | None = None) -> None:
        """Takes in about `most` changed rows, or all. Another generation's vectors replace the old ones in turn."""
        if model is not self._model:
            self._follow(model)
        known = len(self._catalog.index.ids)
        self.reserve(known)
        if most == 0 or not (self._changed or self._learned or self._next < known):
            return
        most = most or known
        changed = [self._changed.pop() for _ in range(min(most, len(self._changed)))]
        learned = [self._learned.pop() for _ in range(min(most, len(self._learned)))]
        rows = np.array(sorted(self._catalog.rows_of(learned).union(changed)), np.intp)
        new = np.arange(self._next, min(known, self._next + most))
        rows = np.concatenate([rows[rows < self._next], new])
        self._next += len(new)
        for first in range(0, len(rows), _AT_ONCE):
            self.put(rows[first : first + _AT_ONCE], self._read(rows[first : first + _AT_ONCE]))
        if len(rows):
            swept = np.arange(self._swept, min(self._swept + _SWEPT, known))
            self.put(swept, self._read(swept), regroup=True)
            self._swept = (self._swept + len(swept)) % known

    def _follow(self, model: Model) -> None:
        self._model, self._learned = model, model.next_item.watch()
        self._learned.clear()
        self._next = 0  # the first row that has not been read from this model

    def _read(self, rows: Rows) -> Vectors:
        items = self._catalog.candidates(self._model.spec.features, rows)
        return np.hstack([_FEATURES * items.vectors(), self._model.next_item.item_vectors(items)])
