"""Places in the log, and reading between them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection

from infra.kafka.scan import scan
from infra.store.commits import published_offset, read_last_commit, unpublished
from infra.store.models import StoredModel
from schemas.errors import UserError
from schemas.log import LogRecord
from streams.servers import Servers
from streams.stages.learn import LogCursor, read_log_record

# Told what is being done, how much of it is done, and of how much where that is known.
Progress = Callable[[str, int, int | None], None]

_PUBLISHED_WITHIN = 15.0


class Place(NamedTuple):
    sequence: int  # of the last record taken
    offset: int  # where to read on

    @classmethod
    def of(cls, stored: StoredModel) -> "Place":
        return cls(stored.sequence, stored.next_offset)


def quietly(_task: str, _done: int, _total: int | None) -> None:
    """A `Progress` that shows nothing."""


def log_span(servers: Servers) -> tuple[int, int]:
    log = servers.log
    return servers.cluster.first_offsets([log])[log], servers.cluster.end_offsets([log])[log]


def read_log(
    servers: Servers, start: Place, end: int, progress: Progress = quietly, task: str = "Replaying the log"
) -> Iterator[tuple[LogRecord, int]]:
    """Each record once, with its offset."""
    cursor, total = LogCursor(start.sequence), max(0, end - start.offset)
    for raw in scan(servers.config.kafka, {servers.log: (start.offset, end)}):
        if record := cursor.take(raw.value):
            yield record, raw.offset
        progress(task, raw.offset - start.offset, total)
    progress(task, total, total)


def reaches(servers: Servers, place: Place) -> bool:
    """Whether the log still has all that follows `place`."""
    first, end = log_span(servers)
    if not first <= place.offset <= end:
        return False
    for raw in scan(servers.config.kafka, {servers.log: (place.offset, end)}):
        if record := read_log_record(raw.value):
            return record.sequence <= place.sequence + 1
    return True


@contextmanager
def reconciled_snapshot(servers: Servers) -> Iterator[tuple[Connection, Place]]:
    """The database at a moment when the log has all that it has, and where the log then ends."""
    deadline = time.monotonic() + _PUBLISHED_WITHIN
    while time.monotonic() < deadline:
        with servers.database.write(repeatable=True) as connection:
            if not unpublished(connection):
                yield connection, Place(read_last_commit(connection).sequence, published_offset(connection))
                return
        time.sleep(0.05)
    raise UserError("the join has records that have not reached the log; start a worker, and try again")
