"""The latest impressions, to train on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from policy.arrays import Floats, Rows, Vectors
from policy.base import Feedback
from policy.state import State

# Impressions in one row. A checkpoint writes only the rows that gained some.
PAGE = 32


class Buffer:
    """A ring of pages. It holds no user ids, and deciders never load it."""

    def __init__(self, state: State, inputs: int, capacity: int) -> None:
        self._state, self._capacity = state, capacity
        page = {
            "x": np.zeros((PAGE, inputs), np.float32),
            "reward": np.zeros(PAGE),
            "time": np.zeros(PAGE),
            "impression": np.zeros(PAGE, np.uint64),
        }
        self._pages = state.table("buffer", "shared", page, served=False)
        self._ring = state.table("buffer_ring", "shared", {"added": 0}, served=False)

    def add(self, feedback: Feedback, x: Vectors) -> None:
        pages, ring = self._pages, self._ring.touch()
        for item_id, features, reward in zip(feedback.item_ids, x, feedback.rewards.tolist(), strict=True):
            impression = xxh3_64_intdigest(f"{feedback.request_id}\0{item_id}".encode())
            if feedback.correction and (place := self._find(impression)) is not None:
                row = pages.touch(str(place // PAGE))
                pages["reward"][row, place % PAGE] += reward
                continue
            # A correction whose impression has left the ring enters as a new one, so the click is not lost.
            place = int(self._ring["added"][ring]) % self._capacity
            self._ring["added"][ring] += 1
            at = pages.touch(str(place // PAGE)), place % PAGE
            pages["x"][at], pages["reward"][at] = features, reward
            pages["time"][at], pages["impression"][at] = self._state.now, impression

    def rewards_and_times(self) -> tuple[Floats, Floats]:
        """By place in the ring."""
        return self._column("reward"), self._column("time")

    def features(self, places: Rows) -> Vectors:
        x: Vectors = self._pages["x"][self._rows()[places // PAGE], places % PAGE]
        return x

    def _find(self, impression: int) -> int | None:
        places = np.flatnonzero(self._column("impression") == np.uint64(impression))
        return int(places[np.argmax(self._column("time")[places])]) if len(places) else None

    def _rows(self) -> Rows:
        return np.array([self._pages.index[str(page)] for page in range(len(self._pages))], np.intp)

    def _column(self, name: str) -> NDArray[Any]:
        filled = min(int(self._ring["added"][self._ring.read()]), self._capacity)
        return self._pages[name][self._rows()].ravel()[:filled]
