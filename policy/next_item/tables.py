"""The next-item model's tables, and the index that takes kernels from a serial to an item's rows."""

import numpy as np

from policy.arrays import Rows, grown
from policy.next_item import blend, embeddings, layout, signals
from policy.next_item.layout import Arrays
from policy.state import State


def _first_weights() -> dict[str, object]:
    places = embeddings.first_place_weights()
    parameters = blend.first_parameters(signals.FIRST_WEIGHTS)
    return {
        "steps": 0,
        "places": places,
        "place_squares": np.zeros_like(places),
        "blend": parameters,
        "learning": parameters,
        "blend_squares": np.zeros_like(parameters),
    }


class Tables:
    """Declares the tables, and hands them to kernels."""

    def __init__(self, state: State, feature_size: int) -> None:
        self.items = state.table("next_item.items", "item", layout.ITEM)
        self.wide = state.table("next_item.wide", "item", layout.WIDE)
        self.embeddings = state.table("next_item.embeddings", "item", layout.EMBEDDING)
        # Deciders have the catalogue's own.
        self.features = state.table(
            "next_item.features",
            "item",
            {"vector": np.zeros(feature_size, np.float32), "kept": True},
            served=False,
            pinned="kept",
        )
        self.totals = state.table("next_item.totals", "shared", layout.TOTALS)
        self.weights = state.table("next_item.weights", "shared", _first_weights())
        self._linked = self.embeddings, self.wide, self.features
        self._moved: set[str] = set()
        for table in (self.items, self.totals, self.weights, *self._linked):
            table.report_moves(self._moved)
        self._rows, self._links = np.zeros(16, np.int32), np.zeros((16, len(self._linked)), np.int32)
        self._gather()

    def arrays(self) -> Arrays:
        if self._moved:
            self._relink()
            self._gather()
        return self._arrays

    def ids_of(self, serials: Rows) -> list[str]:
        """Those of the items that are still there."""
        rows, keys = self.arrays().rows, self.items.keys
        found = [(serial, rows[serial]) for serial in serials.tolist() if 0 < serial < len(rows)]
        return [key for serial, row in found if self.items["serial"][row] == serial and (key := keys[row])]

    def _gather(self) -> None:
        totals, weights = (table.data[table.read() :][:1] for table in (self.totals, self.weights))
        self._arrays = Arrays(
            self.items.data, self.wide.data, self.embeddings.data, totals, weights, self._rows, self._links
        )

    def _relink(self) -> None:
        if len(self._links) < len(self.items.data):
            self._links = grown(self._links, len(self.items.data))
        serials = self.items["serial"]
        for key in self._moved:
            if row := self.items.find(key):
                if (serial := int(serials[row])) >= len(self._rows):
                    self._rows = grown(self._rows, 2 * serial)
                self._rows[serial] = row
                self._links[row] = [table.find(key) for table in self._linked]
        self._moved.clear()
