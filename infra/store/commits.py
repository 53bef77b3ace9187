"""The counter that orders the log, and the outbox through which the log is written."""

import math
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.tables import last_commit, outbox, publisher
from schemas.joining import Tally
from schemas.log import Stored, encode


class CommitState(Stored):
    """The counts and clocks that every transaction of featurize and join reads and writes."""

    tally: Tally = msgspec.field(default_factory=Tally)
    latest: float = -math.inf  # the latest time of a decision or a click
    latest_at: float = 0.0  # the wall time at which it came
    clock: float | None = None  # the join's, when it last did something
    swept_at: float = 0.0  # the wall time at which expired rows last went

    def hear(self, time: float, wall: float) -> None:
        if time > self.latest:
            self.latest, self.latest_at = time, wall

    def stream_time(self, wall: float) -> float:
        """On a quiet stream, event time goes on from the latest event at the pace of the wall clock."""
        return self.latest + max(0.0, wall - self.latest_at)


class LastCommit(NamedTuple):
    """The sequence of the log's last committed record, and the state then."""

    sequence: int
    state: CommitState


class OutboxRecord(NamedTuple):
    """A record of the log that is committed and not yet published, with its dead letters."""

    sequence: int
    record: bytes  # for the log. The outcomes to publish are in it
    letters: bytes


_PUBLISHED_TOGETHER = 32
_decode_state = msgspec.msgpack.Decoder(CommitState).decode
_READ = sa.select(last_commit.c.sequence, last_commit.c.data).where(last_commit.c.id == 1)
_LOCK = _READ.with_for_update()
_SAVE = sa.update(last_commit).where(last_commit.c.id == 1)
_LOG_OFFSET = sa.select(publisher.c.log_offset).where(publisher.c.id == 1)
_TURN = _LOG_OFFSET.with_for_update(skip_locked=True)
_OLDEST = sa.select(outbox).order_by(outbox.c.sequence).limit(_PUBLISHED_TOGETHER)


def read_last_commit(connection: Connection, *, lock: bool = False) -> LastCommit:
    sequence, data = connection.execute(_LOCK if lock else _READ).one()
    return LastCommit(sequence, _decode_state(data))


def save_commit(connection: Connection, state: CommitState, outbox_records: list[OutboxRecord]) -> None:
    bulk.append(connection, outbox, outbox_records)
    connection.execute(_SAVE, {"sequence": outbox_records[-1].sequence, "data": encode(state)})


def published_offset(connection: Connection) -> int:
    offset: int = connection.execute(_LOG_OFFSET).scalar_one()
    return offset


def take_from_outbox(connection: Connection) -> tuple[list[OutboxRecord], bool]:
    """The oldest unpublished ones, or none while another worker publishes; and whether more may follow."""
    if connection.execute(_TURN).first() is None:
        return [], False
    outbox_records = [OutboxRecord(*row) for row in connection.execute(_OLDEST)]
    return outbox_records, len(outbox_records) == _PUBLISHED_TOGETHER


def mark_published(connection: Connection, sequence: int, log_offset: int) -> None:
    connection.execute(sa.delete(outbox).where(outbox.c.sequence <= sequence))
    connection.execute(sa.update(publisher).where(publisher.c.id == 1), {"log_offset": log_offset})


def unpublished(connection: Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(outbox)).scalar_one()
