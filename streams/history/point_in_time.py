"""Vectors for outcomes that were logged before their feature set existed, from metadata as it stood then."""

import math
import sqlite3
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from policy.features.base import FeatureSet
from schemas.log import Entry, Form, Item, User, decode_item, decode_user, encode
from streams.stages.featurize import Featurizer

_CACHED_VECTORS = 50_000
_IN_FORCE = "SELECT rowid FROM versions WHERE kind = ? AND id = ? AND time <= ? ORDER BY time DESC, rowid DESC LIMIT 1"
_FIRST = "SELECT min(time) FROM versions WHERE kind = ? AND id = ?"


class PointInTimeFeatures:
    """Makes vectors from items and users as they stood at a decision's time.

    Versions go by their own times. Their place in the log says nothing when history was sent all at once.
    """

    def __init__(self, scratch: sqlite3.Connection, entries: Callable[[], Iterable[Entry]]) -> None:
        """`entries` is called only once an outcome lacks vectors."""
        self._scratch, self._entries = scratch, entries
        self._described = lru_cache(_CACHED_VECTORS)(self._describe)
        self.is_used = False

    def complete(self, seen: Form, features: FeatureSet) -> Form:
        if features.key in seen.vectors:
            return seen
        if not self.is_used:
            self._load()
        versions = {item_id: self._version("item", item_id, seen.decided_at) for item_id in seen.item_ids}
        items = {item_id: self._described(row, features) for item_id, row in versions.items() if row}
        user_row = seen.user_id and self._version("user", seen.user_id, seen.decided_at)
        seen = replace(seen, vectors={})
        Featurizer([features]).add_vectors(
            seen, decode_user(self._data(user_row)) if user_row else None, items
        )
        return seen

    def _load(self) -> None:
        self.is_used = True
        self._scratch.execute("CREATE TABLE versions (kind TEXT, id TEXT, time REAL, data BLOB)")
        rows = (
            ("item", entry.item_id, entry.time, encode(replace(entry, vectors={})))
            if isinstance(entry, Item)
            else ("user", entry.user_id, entry.time, encode(entry))
            for entry in self._entries()
            if isinstance(entry, User) or (isinstance(entry, Item) and not entry.implied)
        )
        self._scratch.executemany("INSERT INTO versions VALUES (?, ?, ?, ?)", rows)
        self._scratch.execute("CREATE INDEX by_time ON versions (kind, id, time)")

    def _version(self, kind: str, key: str, time: float) -> int | None:
        """Before its first description a thing has that one, as a catalogue is often sent after the history."""
        found = self._scratch.execute(_IN_FORCE, (kind, key, time)).fetchone()
        if found is None:
            [first] = self._scratch.execute(_FIRST, (kind, key)).fetchone()
            found = self._scratch.execute(_IN_FORCE, (kind, key, first)).fetchone()
        return int(found[0]) if found else None

    def _describe(self, row: int, features: FeatureSet) -> Item:
        """No more of the item than its vector."""
        item = decode_item(self._data(row))
        if item.image and features.network and features.network.name not in item.image_embeddings:
            # A network that came later has embedded only the item's latest version.
            latest = decode_item(self._data(self._version("item", item.item_id, math.inf) or row))
            if latest.image == item.image:
                item.image_embeddings = latest.image_embeddings
        return Item(item.item_id, 0, 0.0, 0.0, vectors={features.key: features.item(item).tobytes()})

    def _data(self, row: int) -> bytes:
        return bytes(self._scratch.execute("SELECT data FROM versions WHERE rowid = ?", (row,)).fetchone()[0])
