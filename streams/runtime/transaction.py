"""One transaction that writes to the log.

Transactions run side by side. Each takes its place in the log in its last round trip, once it is sure that none
of those that committed meanwhile would have changed its result. So they come out as if run in the log's order.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import TypeVar

import msgspec
from sqlalchemy import Connection

from infra.store import bulk, catalog, item_vectors, joining, pending_clicks
from infra.store.commits import (
    FOOTPRINTS_KEPT,
    Access,
    CommitState,
    OutboxRecord,
    begin_writing,
    save_commit,
    take_turn,
)
from infra.store.database import Conflict
from infra.store.dead_letters import save_dead_letters
from schemas.footprint import Footprint
from schemas.joining import Cooldown, Session
from schemas.log import LOG_FORMAT, Entry, Item, LogRecord, Step, encode, pack
from schemas.records import Rejection

T = TypeVar("T")

# A log record takes entries until they have this many bytes, before compression.
_RECORD_BYTES = 256_000


class Transaction:
    """One batch's commit. State, offsets and outbox commit together, or not at all."""

    def __init__(self, connection: Connection, step: Step, access: Access = Access.ALONE) -> None:
        self.connection, self.step, self.access = connection, step, access
        (self.began, self.state), self.progress = begin_writing(connection, access, step.stage)
        self._state_before = copy.deepcopy(self.state)
        # The catalogue's writers go one at a time, so this rises with each. Alone, it is also the log's sequence.
        self.version = self.began + 1
        self.entries: list[Entry] = []
        self.rejections: list[Rejection] = []
        self.changed = False  # set where state changes though nothing is read or logged
        self.footprint = Footprint()
        self.request_ids: dict[int, str] = {}  # those that the footprint has as opened or awaited
        # Any shard may write these rows, so they are written in the commit's turn.
        self.cooldowns: list[Cooldown] = []
        self.sessions: list[Session] = []
        self.new_vectors: dict[bytes, bytes] = {}  # by reference
        self.used_vectors: list[bytes] = []
        self.vectors_used_at = step.wall

    def put_items(self, items: list[Item]) -> None:
        """Stores and logs items that changed otherwise than by an event. Load them in this transaction."""
        catalog.save_items(self.connection, items, self.version)
        self.entries += items

    def commit(self, logged: Sequence[LogRecord] = ()) -> int:
        """Saves what it did, if anything, and gives the log's last sequence. It may raise `Conflict`.

        `logged` are its first records, where the log has them already.
        """
        if not (logged or self.entries or self.rejections or self.step.ranges or self.changed):
            return self.began
        connection, step, is_alone = self.connection, self.step, self.access is Access.ALONE
        # All that can be is done before the turn, which others may be waiting for.
        new = self._new_records(logged)
        save_dead_letters(connection, self.rejections)
        letters = encode([rejection.dead_letter() for rejection in self.rejections])
        footprint = encode(self.footprint) if self.access is Access.SHARD else None
        # A transaction that is done again loads only the clicks that it loaded before, and may leave others.
        crossed = set(self.request_ids.values()) if logged else set()

        sequence, state = self.began, self.state
        if not is_alone:
            sequence, state, crossed = self._validate()
        for place, record in enumerate(new, len(logged)):
            record.sequence = sequence + 1 + place
            record.renumbered = state.tally.outcomes - self.state.tally.outcomes
        records = [*logged, *new]
        queued = [OutboxRecord(each.sequence, encode(each), encode([])) for each in records]
        queued[-1] = queued[-1]._replace(letters=letters)
        with nullcontext() if is_alone else bulk.last_round_trip(connection):
            catalog.add_cooldowns(connection, self.cooldowns, sequence + 1)
            joining.save_sessions(connection, self.sessions, step.wall)
            for vectors in (self.new_vectors, *(record.vectors for record in logged)):
                item_vectors.add_vectors(connection, vectors, self.vectors_used_at)
            item_vectors.note_uses(connection, self.used_vectors, self.vectors_used_at)
            pending_clicks.hand_over(connection, crossed)
            save_commit(connection, state, queued, footprint)
        return queued[-1].sequence

    def _new_records(self, logged: Sequence[LogRecord]) -> list[LogRecord]:
        """Those that follow `logged`, yet to be numbered: first the new vectors, and then the entries."""
        if logged and len(logged) == self.step.records:
            return []
        known = {reference for record in logged for reference in record.vectors}
        vectors = (each for each in self.new_vectors.items() if each[0] not in known)
        # Each entry is encoded once, to be measured, and then placed as it is.
        entries = (msgspec.Raw(encode(entry)) for entry in self.entries)
        records = [
            *(
                LogRecord(LOG_FORMAT, 0, [], vectors=dict(each))
                for each in _groups(vectors, lambda one: len(one[1]))
            ),
            *(LogRecord(LOG_FORMAT, 0, [], packed=pack(each)) for each in _groups(entries, len)),
        ]
        if not logged:
            records = records or [LogRecord(LOG_FORMAT, 0, [])]
            records[0].step, self.step.records = self.step, len(records)
        return records

    def _validate(self) -> tuple[int, CommitState, set[str]]:
        """Takes the turn. Gives the last sequence, the state to save, and the requests whose clicks were missed."""
        (sequence, state), others = take_turn(self.connection, self.began)
        if self.access is Access.SHARD and (
            sequence > self.began + FOOTPRINTS_KEPT or any(map(self.footprint.conflicts_with, others))
        ):
            raise Conflict("another transaction of the join has changed what this one read")
        state.add_change(self._state_before, self.state)
        crossed = {self.request_ids[each] for other in others for each in self.footprint.crossed(other)}
        return sequence, state, crossed


def _groups(things: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    group: list[T] = []
    size = 0
    for thing in things:
        if group and size + size_of(thing) > _RECORD_BYTES:
            yield group
            group, size = [], 0
        group.append(thing)
        size += size_of(thing)
    if group:
        yield group
