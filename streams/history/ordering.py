"""Puts events in the order of their times, on disk.

A partition is in order of arrival, and history may be sent after newer events, so merging would not do.
"""

import math
import sqlite3
from collections.abc import Callable, Iterator

import msgspec

from schemas.events import Decision, InputEvent, ItemEvent, TagEvent, UserEvent
from schemas.log import DecisionRecord, encode
from schemas.records import Record

Event = InputEvent | DecisionRecord

_decode = msgspec.msgpack.Decoder(Record).decode


class Ordering:
    def __init__(self, scratch: sqlite3.Connection, read: Callable[[Record], Event | None]) -> None:
        """Records are kept as they came, and `read` makes their events again."""
        self._scratch, self._read = scratch, read
        self._earliest = math.inf
        self._first_descriptions: dict[tuple[str, str], tuple[float, int | None]] = {}
        self.count = 0
        scratch.execute("CREATE TABLE events (time REAL, rank INTEGER, record BLOB)")

    def add(self, event: Event, record: Record) -> None:
        assert event.time is not None
        row = self._scratch.execute(
            "INSERT INTO events VALUES (?, ?, ?)", (event.time, _rank(event), encode(record))
        ).lastrowid
        self.count += 1
        self._earliest = min(self._earliest, event.time)
        if isinstance(event, ItemEvent | UserEvent) and not event.removed:
            subject = event.type, event.item_id if isinstance(event, ItemEvent) else event.user_id
            if event.time < self._first_descriptions.get(subject, (math.inf,))[0]:
                self._first_descriptions[subject] = event.time, row

    def __iter__(self) -> Iterator[tuple[Event, Record]]:
        """An item's or a user's first description leads, since a catalogue is often exported after the history."""
        leading = ((self._earliest, row) for _, row in self._first_descriptions.values())
        self._scratch.executemany("UPDATE events SET time = ? WHERE rowid = ?", leading)
        self._scratch.execute("CREATE INDEX in_order ON events (time, rank)")
        for time, data in self._scratch.execute("SELECT time, record FROM events ORDER BY time, rank, rowid"):
            record = _decode(data)
            if (event := self._read(record)) is not None:
                event.time = time
                yield event, record


def _rank(event: Event) -> int:
    """At one time, a thing comes before what refers to it, and an erasure after all that it covers."""
    if isinstance(event, ItemEvent | UserEvent):
        return 4 if isinstance(event, UserEvent) and event.removed else 0
    return 1 if isinstance(event, Decision | DecisionRecord) else 3 if isinstance(event, TagEvent) else 2
