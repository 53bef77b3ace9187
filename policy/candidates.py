"""The items that a request chooses from."""

from dataclasses import dataclass

import numpy as np

from policy.arrays import Rows, Vectors

__all__ = ["Candidates"]


class ItemIndex:
    """Item ids by row. It only grows, so that tables can remember where its items lie in them."""

    def __init__(self, ids: list[str] | None = None) -> None:
        self.ids = ids or []
        self.rows = {item_id: row for row, item_id in enumerate(self.ids)}

    def add(self, item_id: str) -> int:
        row = self.rows.setdefault(item_id, len(self.ids))
        if row == len(self.ids):
            self.ids.append(item_id)
        return row


@dataclass(frozen=True, slots=True)
class Candidates:
    """Some rows of a catalogue. Nothing is copied until a policy asks for it."""

    index: ItemIndex
    all_vectors: Vectors  # (catalogue, item_size)
    rows: Rows  # (n,)

    @classmethod
    def of(cls, ids: list[str], vectors: Vectors) -> "Candidates":
        """Distinct items that belong to no catalogue."""
        return cls(ItemIndex(ids), vectors, np.arange(len(ids)))

    def __len__(self) -> int:
        return len(self.rows)

    def ids(self) -> list[str]:
        return [self.index.ids[row] for row in self.rows.tolist()]

    def vectors(self) -> Vectors:
        return self.all_vectors.take(self.rows, axis=0)

    def take(self, chosen: Rows) -> "Candidates":
        return Candidates(self.index, self.all_vectors, self.rows[chosen])
