"""Finds the first decision of a request, whichever gateway or worker gave it.

The decisions topic is the judge, as it is for the join. The join's rows say where each decision that it has read
stands, and what came since is heard here from the topic itself.
"""

import asyncio
import contextlib
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128_intdigest

from infra.kafka.listener import Listener
from infra.kafka.scan import scan
from infra.registry.formats import Writer
from infra.store.catalog import load_erasures
from infra.store.database import DatabaseDown
from infra.store.offsets import Progress, read_progress
from infra.store.slates import load_slates
from schemas.log import decode_trace
from schemas.records import Record
from streams.servers import Servers

# How far the join may fall behind before a retry can miss its first decision.
MOST_RECENT = 250_000
_KEPT_BYTES = (
    32 * 2**20
)  # of the latest decisions themselves, since fetching one takes a connection of its own
_DATABASE_WITHIN = 2.0
_RETRY_AFTER = 1.0
_NOT_OURS = b'"external":true}'


class Place(NamedTuple):
    """Where a decision stands on its topic, and until when its request id is taken."""

    partition: int
    offset: int
    expires_at: float


class IdempotencyIndex:
    """Says where the first decision of a request id stands, and fetches it."""

    def __init__(self, servers: Servers, writer: Writer) -> None:
        config, self._writer = servers.config, writer
        self._servers, self._topic = servers, config.kafka.topic("decisions")
        self._remember = config.join.window + config.join.late
        self._lock = threading.Lock()
        self._recent: OrderedDict[int, Place] = OrderedDict()
        self._kept: OrderedDict[tuple[int, int], Record] = OrderedDict()
        self._kept_bytes = 0
        self._awaited: dict[int, tuple[float, Future[Record]]] = {}
        self._ask_at = 0.0
        with servers.database.read() as connection:
            joined = read_progress(connection, "join")
        starts = {at: joined.get(at, Progress(0)).next_offset for at in servers.partitions("decisions")}
        self.listener = Listener(config.kafka, starts, self._hear)

    def recent(self, request_id: str, asked_at: float) -> Place | None:
        place = self._recent.get(_digest(request_id))
        return place if place and asked_at <= place.expires_at else None

    async def joined(self, request_id: str, asked_at: float) -> Place | None:
        """None too while the database is away, so that deciding goes on."""
        if time.monotonic() < self._ask_at:
            return None
        try:
            async with asyncio.timeout(_DATABASE_WITHIN):
                return await asyncio.to_thread(self._find, request_id, asked_at)
        except (DatabaseDown, TimeoutError):
            self._ask_at = time.monotonic() + _RETRY_AFTER
            return None

    def expect(self, request_id: str, asked_at: float) -> Place | Future[Record]:
        """The first decision's place if it has been heard, or else its record once it is. Call `forget` after."""
        with self._lock:
            if place := self.recent(request_id, asked_at):
                return place
            first: Future[Record] = Future()
            self._awaited[_digest(request_id)] = asked_at, first
            return first

    def forget(self, request_id: str) -> None:
        with self._lock:
            self._awaited.pop(_digest(request_id), None)

    def fetch(self, place: Place, within: float) -> Record | None:
        if record := self._kept.get((place.partition, place.offset)):
            return record
        span = {(self._topic, place.partition): (place.offset, place.offset + 1)}
        return next(iter(list(scan(self._servers.config.kafka, span, patience=within))), None)

    def is_our_answer(self, record: Record) -> bool:
        """The topic also holds a platform's own decisions."""
        return self._decided_at(record) is not None

    def is_erased(self, record: Record) -> bool:
        """Whether the decision's user has been erased since."""
        shown = decode_trace(record.trace).shown if record.trace else None
        if shown and shown.user_id and time.monotonic() >= self._ask_at:
            with contextlib.suppress(DatabaseDown), self._servers.database.read() as connection:
                return any(shown.time < at for at in load_erasures(connection, [shown.user_id]).values())
        return False

    def _find(self, request_id: str, asked_at: float) -> Place | None:
        with self._servers.database.read() as connection:
            for slate in load_slates(connection, [request_id]):
                if slate.source and asked_at <= slate.expires_at:
                    return Place(*slate.source, slate.expires_at)
        return None

    def _hear(self, record: Record) -> None:
        decided_at = self._decided_at(record)
        if decided_at is None or not record.key:
            return
        digest = xxh3_128_intdigest(record.key)
        place = Place(record.partition or 0, record.offset, round(decided_at + self._remember, 6))
        with self._lock:
            if (known := self._recent.get(digest)) and decided_at <= known.expires_at:
                return
            self._kept[place.partition, place.offset] = record
            self._kept_bytes += _size(record)
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= _size(self._kept.popitem(last=False)[1])
            self._recent[digest] = place
            self._recent.move_to_end(digest)
            if len(self._recent) > MOST_RECENT:
                self._recent.popitem(last=False)
            if digest in self._awaited and self._awaited[digest][0] <= place.expires_at:
                first = self._awaited.pop(digest)[1]
                if first.set_running_or_notify_cancel():
                    first.set_result(record)

    def _decided_at(self, record: Record) -> float | None:
        if record.trace:
            with contextlib.suppress(msgspec.DecodeError):
                return decode_trace(record.trace).shown.time
        return record.timestamp if self._writer.as_json(record.value or b"").endswith(_NOT_OURS) else None


def _size(record: Record) -> int:
    return len(record.value or b"") + len(record.trace or b"") + 500


def _digest(request_id: str) -> int:
    return xxh3_128_intdigest(request_id.encode())
