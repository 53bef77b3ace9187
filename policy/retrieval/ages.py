"""The catalogue's rows in order of age."""

from typing import Any

import numpy as np

from policy.arrays import Floats, Rows, grown
from policy.compiled import compiled
from policy.retrieval import bitmaps
from policy.retrieval.bitmaps import Bitmap


class AgeOrder:
    """Rows by birth and then by number, which is one order in every decider.

    Changes are merged in when it is next read, so nothing is sorted twice.
    """

    def __init__(self) -> None:
        self._rows, self._born = np.zeros(0, np.intp), np.zeros(0)
        self._size = 0
        self._moved: set[int] = set()
        self._young: dict[float, tuple[float, Bitmap]] = {}  # by age: born since when, and the rows

    def move(self, row: int) -> None:
        """Says that the row's birth has changed. New rows are noticed without it."""
        if row < self._size:
            self._moved.add(row)

    def since(self, time: float, facts: Any) -> Rows:
        """The rows born at `time` or later, oldest first. `facts` has each row's `born` and `number`."""
        self._catch_up(facts)
        return self._rows[self._born[: self._size].searchsorted(time) : self._size]

    def younger(self, age: float, now: float, facts: Any, words: int) -> Bitmap:
        """The same as a bitmap, to be read only. It costs by the rows that crossed the line since the last call."""
        self._catch_up(facts)
        before, young = self._young.get(age) or (np.inf, bitmaps.empty(0))
        if len(young) < words:
            young = grown(young, words)
        old, new = self._born[: self._size].searchsorted([before, now - age])
        bitmaps.put_all(young, self._rows[min(old, new) : max(old, new)], bool(new < old))
        self._young[age] = now - age, young
        return young

    def _catch_up(self, facts: Any) -> None:
        if self._size == len(facts) and not self._moved:
            return
        moved = np.fromiter(self._moved, np.intp, len(self._moved))
        rows = np.concatenate([moved, np.arange(self._size, len(facts))])
        rows = rows[np.lexsort((facts["number"][rows], facts["born"][rows]))]
        born = facts["born"][rows]
        if len(facts) > len(self._rows):
            self._rows, self._born = grown(self._rows, 2 * len(facts)), grown(self._born, 2 * len(facts))
        if len(moved):
            leaving = bitmaps.empty(self._size)
            bitmaps.put_all(leaving, moved, True)
            _drop(self._rows[: self._size], self._born, leaving)
        _merge(self._rows, self._born, self._size - len(moved), rows, born, facts["number"])
        self._size, self._moved = len(facts), set()
        for age, (since, young) in self._young.items():
            if 64 * len(young) < len(facts):
                young = grown(young, len(facts) // 64 + 1)
            bitmaps.put_all(young, rows[born < since], False)
            bitmaps.put_all(young, rows[born >= since], True)
            self._young[age] = since, young


@compiled()
def _drop(rows: Rows, born: Floats, leaving: Bitmap) -> None:
    kept = 0
    for at, row in enumerate(rows):
        if not bitmaps.has(leaving, row):
            rows[kept], born[kept] = row, born[at]
            kept += 1


@compiled()
def _merge(rows: Rows, born: Floats, size: int, new_rows: Rows, new_born: Floats, numbers: Any) -> None:
    """From the back and in place, so that the newest items move nothing."""
    at = size - 1
    for n in range(len(new_rows) - 1, -1, -1):
        while at >= 0 and (
            born[at] > new_born[n] or (born[at] == new_born[n] and numbers[rows[at]] > numbers[new_rows[n]])
        ):
            rows[at + n + 1], born[at + n + 1] = rows[at], born[at]
            at -= 1
        rows[at + n + 1], born[at + n + 1] = new_rows[n], new_born[n]
