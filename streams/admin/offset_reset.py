"""Goes on from what Kafka has, after it lost records or whole topics. Models and open windows stay."""

import logging
from dataclasses import replace

from infra.kafka.cluster import Partition
from infra.kafka.scan import scan
from infra.store.commits import mark_published, published_offset, read_last_commit, unpublished
from infra.store.models import StoredModel, live_models, update_model
from infra.store.offsets import move_progress, read_progress, read_topic_ids, save_topic_id
from streams.servers import INPUTS, Servers
from streams.stages.learn import read_log_record

logger = logging.getLogger(__name__)


def reset_offsets(servers: Servers, topic_ids: dict[str, str]) -> None:
    """Workers must be stopped."""
    partitions, log = servers.cluster.partitions(topic_ids), servers.log
    first_offsets, ends = servers.cluster.first_offsets(partitions), servers.cluster.end_offsets(partitions)
    with servers.database.read() as connection:
        known, models = read_topic_ids(connection), live_models(connection).values()
        published = read_last_commit(connection).sequence - unpublished(connection)

    def is_lost(at: Partition, offset: int) -> bool:
        return at in first_offsets and (
            known.get(at[0]) != topic_ids[at[0]] or not first_offsets[at] <= offset <= ends[at]
        )

    places = [
        (
            stored,
            _place(
                servers,
                stored,
                first_offsets[log] if is_lost(log, stored.next_offset) else stored.next_offset,
                ends[log],
                published,
            ),
        )
        for stored in models
    ]
    with servers.database.write() as connection:
        for reader in INPUTS:
            for at, progress in read_progress(connection, reader).items():
                if is_lost(at, progress.next_offset):
                    logger.warning(
                        "%s goes on from offset %d of %s, partition %d.", reader, first_offsets[at], *at
                    )
                    move_progress(connection, reader, at, first_offsets[at])
        if is_lost(log, published_offset(connection)):
            mark_published(connection, 0, ends[log])
        for stored, (sequence, offset) in places:
            if (sequence, offset) != (stored.sequence, stored.next_offset):
                logger.warning(
                    "%s goes on without %d records of the log.", stored.name, sequence - stored.sequence
                )
                moved = replace(
                    stored, generation=stored.generation + 1, sequence=sequence, next_offset=offset
                )
                update_model(connection, stored, moved)
        for name, topic_id in topic_ids.items():
            save_topic_id(connection, name, topic_id)


def _place(servers: Servers, stored: StoredModel, first: int, end: int, published: int) -> tuple[int, int]:
    """The sequence and the offset from which the log runs without a gap into what will be published next."""
    place, reached = (stored.sequence, first), stored.sequence
    for raw in scan(servers.config.kafka, {servers.log: (first, end)}):
        if (record := read_log_record(raw.value)) and record.sequence > reached:
            if record.sequence > reached + 1:
                place = record.sequence - 1, raw.offset
            reached = record.sequence
    return place if reached >= published else (published, end)
