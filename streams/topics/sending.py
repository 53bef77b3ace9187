"""Sends files' records to their topics. A record that cannot go becomes a dead letter."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
from confluent_kafka import KafkaError, Message

from infra.kafka.publisher import Publisher
from infra.store.database import DatabaseDown
from infra.store.dead_letters import save_dead_letters
from infra.store.imports import is_imported, save_imported
from infra.store.migrate import require_current
from schemas.config.servers import Stream
from schemas.events import Click, Decision, InputEvent
from schemas.records import Record, Rejection
from streams.files.interactions import PAST_POLICY
from streams.live.servers import INPUTS, Servers
from streams.stages.intake import BadRecord, Ignored, Intake
from streams.topics.routing import route

_ACKNOWLEDGED_WITHIN = 60.0
_SETTLE_EVERY = 0.5
# Less than the publisher's queue, on which it would wait for ever in an outage.
_SETTLE_BYTES = 8 * 2**20


class Sender:
    """The database is asked only where there are dead letters or past interactions."""

    def __init__(self, servers: Servers, on_rejection: Callable[[Rejection], None]) -> None:
        self.sent: Counter[Stream] = Counter()
        self.rejected = self.ignored = self.repeated = 0
        self._servers, self._on_rejection = servers, on_rejection
        self._intake, self._publisher = Intake(servers.config), Publisher(servers.config.kafka)
        self._found: set[Stream] = set()
        self._has_database = self._in_catalog = False
        self._letters: list[Rejection] = []
        self._imports: list[str] = []
        self._known_import: str | None = None
        self._settled_at, self._unsettled_bytes = 0.0, 0

    def send(self, records: Iterable[Record]) -> None:
        """Returns once Kafka has every record, as an event or as a dead letter."""
        try:
            for record in records:
                self._send(record)
                self._unsettled_bytes += len(record.value or b"") + 100
                if (
                    self._unsettled_bytes > _SETTLE_BYTES
                    or time.monotonic() > self._settled_at + _SETTLE_EVERY
                ):
                    self._flush()
                    # Letters wait here for a database that is away, while the other lines go on.
                    with contextlib.suppress(DatabaseDown):
                        self._store(self._imports[:-1])
                    self._settled_at, self._unsettled_bytes = time.monotonic(), 0
        finally:
            self._flush()
            self._store([])
        self._store(self._imports)

    def _send(self, record: Record) -> None:
        try:
            event = self._intake.read(record, None, time.time())
            routed = route(event, record.value or b"")
        except Ignored:
            self.ignored += 1
            return
        except BadRecord as error:
            self._reject(Rejection(record, str(error)))
            return
        if self._was_imported(event):
            return
        in_catalog = routed.stream in INPUTS["featurize"]
        if self._in_catalog and not in_catalog:
            self._flush()
        self._in_catalog = in_catalog
        self._require_topic(routed.stream)
        routed.publish(self._publisher, partial(self._delivered, record, routed.stream))

    def _was_imported(self, event: InputEvent) -> bool:
        """The join forgets a request's id a day after the request, which for old ones is at once."""
        if isinstance(event, Decision) and event.policy == PAST_POLICY:
            self._require_database()
            with self._servers.database.read() as connection:
                known = is_imported(connection, event.request_id)
            self._known_import = event.request_id if known else None
            self.repeated += known
            if not known:
                self._imports.append(event.request_id)
            return known
        return (
            isinstance(event, Click)
            and event.request_id is not None
            and event.request_id == self._known_import
        )

    def _delivered(self, record: Record, stream: Stream, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.sent[stream] += 1
        elif error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            self._reject(Rejection(record, f"the record is larger than {message.topic()} takes"))
        else:
            self._publisher.note_failure(error, message)

    def _reject(self, rejection: Rejection) -> None:
        self.rejected += 1
        self._on_rejection(rejection)
        self._letters.append(rejection)
        self._require_topic("dead-letters")
        self._publisher.send("dead-letters", rejection.id, msgspec.json.encode(rejection.dead_letter()))

    def _flush(self) -> None:
        self._publisher.flush(_ACKNOWLEDGED_WITHIN)

    def _store(self, imports: list[str]) -> None:
        """`imports` are the first of those noted, whose clicks Kafka has too."""
        if self._letters or imports:
            self._require_database()
            with self._servers.database.write() as connection:
                save_dead_letters(connection, self._letters)
                save_imported(connection, imports)
            self._letters, self._imports = [], self._imports[len(imports) :]

    def _require_topic(self, stream: Stream) -> None:
        if stream not in self._found:
            self._servers.partitions(stream)
            self._found.add(stream)

    def _require_database(self) -> None:
        if not self._has_database:
            require_current(self._servers.database)
            self._has_database = True
