"""One transaction that writes to the log."""

from collections.abc import Iterator

import msgspec
from sqlalchemy import Connection

from infra.store.catalog import save_items
from infra.store.commits import OutboxRecord, read_last_commit, save_commit
from infra.store.dead_letters import save_dead_letters
from schemas.log import LOG_FORMAT, Entry, Item, LogRecord, Step, encode
from schemas.records import Rejection

# A log record takes entries until it has this many bytes.
_RECORD_BYTES = 256_000


class Transaction:
    """One batch's commit. State, offsets and outbox commit together under the commit lock, or not at all."""

    def __init__(self, connection: Connection, step: Step) -> None:
        self.connection, self.step = connection, step
        sequence, self.state = read_last_commit(connection, lock=True)
        self.version = sequence + 1
        self.entries: list[Entry] = []
        self.rejections: list[Rejection] = []
        self.changed = False  # set where state changes though nothing is read or logged

    def put_items(self, items: list[Item]) -> None:
        """Stores and logs items that changed otherwise than by an event. Load them in this transaction."""
        save_items(self.connection, items, self.version)
        self.entries += items

    def records(self) -> list[bytes]:
        """The log records for this transaction: none if it did nothing."""
        if not (self.entries or self.rejections or self.step.ranges or self.changed):
            return []
        groups = list(self._groups())
        self.step.records = len(groups)
        return [
            encode(LogRecord(LOG_FORMAT, self.version + place, entries, None if place else self.step))  # type: ignore[arg-type]
            for place, entries in enumerate(groups)
        ]

    def save(self, records: list[bytes]) -> None:
        if not records:
            return
        save_dead_letters(self.connection, self.rejections)
        letters = [encode([]) for _ in records]
        letters[-1] = encode([rejection.dead_letter() for rejection in self.rejections])
        outbox_records = [
            OutboxRecord(self.version + place, *queued)
            for place, queued in enumerate(zip(records, letters, strict=True))
        ]
        save_commit(self.connection, self.state, outbox_records)

    def _groups(self) -> Iterator[list[msgspec.Raw]]:
        """Each entry is encoded once, to be measured, and then placed as it is."""
        group: list[msgspec.Raw] = []
        size = 0
        for entry in self.entries:
            data = encode(entry)
            if group and size + len(data) > _RECORD_BYTES:
                yield group
                group, size = [], 0
            group.append(msgspec.Raw(data))
            size += len(data)
        yield group
