"""The join stage, live."""

import math
import time

from infra.kafka.cluster import Partition
from infra.kafka.reader import Batch, Reposition
from infra.store.ledger import read_ledger
from infra.store.offsets import Progress, read_progress
from schemas.log import Shown
from streams.live.catalog_first import CatalogFirst
from streams.live.sequenced import SequencedReader
from streams.live.sequencer import Sequencer
from streams.stages.clock import JoinClock

_SURVEY_EVERY = 0.2
_PARTITIONS_EVERY = 1.0


class JoinReader(SequencedReader):
    name = "join"
    linger = 0.2

    def __init__(self, sequencer: Sequencer) -> None:
        super().__init__(sequencer)
        self._clock = JoinClock(*self._servers.topics("requests", "decisions"))
        self._catalog = CatalogFirst(self._servers)
        self._surveyed_at = self._listed_at = -math.inf
        self._partitions: list[Partition] = []
        self._is_idle = False  # no window is open, and no click waits

    def handle(self, batch: Batch) -> None:
        wall, steps = time.time(), self._sequencer.steps
        if time.monotonic() >= self._surveyed_at + _SURVEY_EVERY * 0.9:
            self._survey(wall)
        if self._is_idle and not batch.spans:
            self._publish()
            return
        parsed = steps.parse(batch.records, wall)
        lacks_vectors = any(isinstance(event, Shown) and not event.vectors for _, event in parsed.events)
        if lacks_vectors and not self._catalog.is_stored():
            raise Reposition
        with self._transaction(batch, wall) as (transaction, read):
            transaction.state.hear(parsed.latest, wall)
            for at, (_, reached) in batch.spans.items():
                read[at] = Progress(reached, parsed.times.get(at, read[at].event_time))
            transaction.step.marks = self._clock.marks(transaction.state.front(wall), read)
            has_more = steps.join(transaction, parsed)
        self._is_idle = False
        self.wait, self.linger = (0.0, 0.0) if has_more else (_SURVEY_EVERY, JoinReader.linger)

    def _survey(self, wall: float) -> None:
        servers = self._servers
        self._surveyed_at = time.monotonic()
        if self._surveyed_at > self._listed_at + _PARTITIONS_EVERY:
            self._partitions, self._listed_at = (
                servers.partitions("requests", "decisions", "clicks"),
                self._surveyed_at,
            )
        # In this order: the decisions of the requests that count as read are then within the ends.
        with servers.database.read() as connection:
            state, requests_read = read_ledger(connection).state, read_progress(connection, "decide")
        self._clock.survey(
            wall, state.front(wall), requests_read, servers.cluster.end_offsets(self._partitions)
        )
        self._is_idle = not (state.tally.open_slates or state.tally.waiting)
