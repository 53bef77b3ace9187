"""A `History` from Kafka."""

from collections.abc import Iterator

from infra.kafka.scan import scan
from infra.store import catalog
from schemas.config.servers import TYPE_OF_STREAM, Stream
from schemas.log import Observation
from schemas.records import Record
from streams.history.feature_history import History
from streams.history.from_events import history_of_events
from streams.servers import Servers
from streams.stages.learn import LogCursor

_REQUESTS_PER_PARTITION = 5000


def history_of_inputs(servers: Servers) -> History:
    """All items and users, and the latest requests. It needs no worker to have run."""

    def records(stream: Stream, most: int | None = None) -> Iterator[tuple[Record, str]]:
        partitions = servers.partitions(stream)
        first_offsets, ends = (
            servers.cluster.first_offsets(partitions),
            servers.cluster.end_offsets(partitions),
        )
        spans = {at: (max(first_offsets[at], end - (most or end)), end) for at, end in ends.items()}
        return ((record, TYPE_OF_STREAM[stream]) for record in scan(servers.config.kafka, spans))

    inputs = [*records("items"), *records("users"), *records("requests", _REQUESTS_PER_PARTITION)]
    return history_of_events(servers.config, inputs)


def history_of_log(servers: Servers, most_impressions: int) -> History:
    history, cursor, log = History(most_impressions), LogCursor(0), servers.log
    span = servers.cluster.first_offsets([log])[log], servers.cluster.end_offsets([log])[log]
    if span[0]:
        # Retention has cut the log, and with it the entries of whoever has not changed since.
        with servers.database.read() as connection:
            for item in catalog.all_items(connection):
                history.add(item)
            for user in catalog.all_users(connection):
                history.add(user)
    for raw in scan(servers.config.kafka, {log: span}):
        for entry in record.entries if (record := cursor.take(raw.value)) else ():
            history.add(entry)
            if isinstance(entry, Observation) and entry.context and entry.number == 0:
                history.contexts.append(entry.context)
    return history
