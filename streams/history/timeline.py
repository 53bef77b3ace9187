"""The event-time sort, on disk.

A partition is in order of arrival, and history may be sent after newer events, so merging would not do.
"""

import math
import sqlite3
from collections.abc import Iterator
from enum import IntEnum

from schemas.events import Decision, InputEvent, ItemEvent, Outcome, Request, UserEvent
from schemas.log import DecisionRecord, Entry, Item, SlateFeedback, User

Timed = InputEvent | Outcome | DecisionRecord | Entry


class Rank(IntEnum):
    """The order of what has the same time. A thing comes before what refers to it.

    An erasure comes last, so that nothing of its own moment brings the user back.
    """

    DESCRIPTION, REQUEST, DECISION, FEEDBACK, ERASURE = range(5)


class Timeline:
    """Events or log entries in the order of their times, then of their ranks, then as they were added.

    It keeps the caller's bytes for each. Add them all before iterating.
    """

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self._scratch = scratch
        self._earliest = math.inf
        # Of each item and user, its first event's time and rank, and its row unless that event is a removal.
        self._first_events: dict[tuple[str, str], tuple[float, Rank, int | None]] = {}
        scratch.execute("CREATE TABLE timeline (time REAL, rank INTEGER, key TEXT UNIQUE, data BLOB)")

    def add(self, event: Timed, data: bytes, key: str | None = None) -> None:
        """Of several with one `key`, only the first is kept."""
        assert event.time is not None
        # A platform's clocks may date a click before its decision.
        time = max(event.time, event.decided_at) if isinstance(event, SlateFeedback) else event.time
        rank = _rank(event)
        added = self._scratch.execute(
            "INSERT OR IGNORE INTO timeline VALUES (?, ?, ?, ?)", (time, rank, key, data)
        )
        self._earliest = min(self._earliest, time)
        if isinstance(event, ItemEvent | UserEvent):
            subject = event.type, event.item_id if isinstance(event, ItemEvent) else event.user_id
            if (time, rank) < self._first_events.get(subject, (math.inf, rank))[:2]:
                self._first_events[subject] = time, rank, None if event.removed else added.lastrowid

    def count(self, until: float = math.inf) -> int:
        return int(
            self._scratch.execute("SELECT count(*) FROM timeline WHERE time < ?", (until,)).fetchone()[0]
        )

    def __iter__(self) -> Iterator[tuple[float, int, bytes]]:
        """The time, rank and bytes of each.

        The event that first describes an item or a user leads, since a catalogue is often exported after the history.
        """
        leading = ((self._earliest, row) for *_, row in self._first_events.values() if row)
        self._scratch.executemany("UPDATE timeline SET time = ? WHERE rowid = ?", leading)
        self._scratch.execute("CREATE INDEX in_order ON timeline (time, rank)")
        return iter(self._scratch.execute("SELECT time, rank, data FROM timeline ORDER BY time, rank, rowid"))


def _rank(event: Timed) -> Rank:
    if isinstance(event, UserEvent | User) and event.removed:
        return Rank.ERASURE
    if isinstance(event, ItemEvent | UserEvent | Item | User):
        return Rank.DESCRIPTION
    if isinstance(event, Request):
        return Rank.REQUEST
    return Rank.DECISION if isinstance(event, Decision | DecisionRecord) else Rank.FEEDBACK
