"""The items that a request chooses from, and lists of keys that tables can look up quickly."""

from dataclasses import dataclass

import numpy as np

from policy.arrays import Rows, Vectors

__all__ = ["Candidates", "Keys"]


class KeyIndex:
    """Item ids or tag keys, by row. It only grows, so that tables can remember where they lie in them."""

    def __init__(self, ids: list[str] | None = None) -> None:
        self.ids = ids or []
        self.rows = {key: row for row, key in enumerate(self.ids)}

    def add(self, key: str) -> int:
        row = self.rows.setdefault(key, len(self.ids))
        if row == len(self.ids):
            self.ids.append(key)
        return row


@dataclass(frozen=True, slots=True)
class Keys:
    """Some rows of an index, which may repeat."""

    index: KeyIndex
    rows: Rows  # (n,)

    def __len__(self) -> int:
        return len(self.rows)

    def ids(self) -> list[str]:
        return [self.index.ids[row] for row in self.rows.tolist()]


@dataclass(frozen=True, slots=True)
class Candidates(Keys):
    """Some rows of a catalogue. Nothing is copied until a policy asks for it."""

    all_vectors: Vectors  # (catalogue, item_size)

    @classmethod
    def of(cls, ids: list[str], vectors: Vectors) -> "Candidates":
        """Distinct items that belong to no catalogue."""
        return cls(KeyIndex(ids), np.arange(len(ids)), vectors)

    def vectors(self) -> Vectors:
        return self.all_vectors.take(self.rows, axis=0)

    def at(self, rows: Rows) -> "Candidates":
        """Other rows of the same catalogue."""
        return Candidates(self.index, rows, self.all_vectors)

    def take(self, chosen: Rows) -> "Candidates":
        return Candidates(self.index, self.rows[chosen], self.all_vectors)
