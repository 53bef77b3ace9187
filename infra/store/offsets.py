"""How far each stage has come in each partition, and which topics those offsets belong to."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import upsert
from infra.store.tables import offsets, topics

Partition = tuple[str, int]


class Progress(NamedTuple):
    """How far a stage has come in one partition."""

    next_offset: int
    event_time: float | None = None  # of the last event read
    skipped: int = 0  # records passed over on purpose. Saving adds to it


_READ = sa.select(offsets).where(offsets.c.reader == sa.bindparam("reader"))


def read_progress(connection: Connection, reader: str) -> dict[Partition, Progress]:
    rows = connection.execute(_READ, {"reader": reader})
    return {(topic, partition): Progress(*progress) for _, topic, partition, *progress in rows}


def save_progress(connection: Connection, reader: str, progress: Mapping[Partition, Progress]) -> None:
    """It never goes back, so a stalled worker that returns does no harm."""
    if progress:
        rows = [
            dict(zip(offsets.c.keys(), (reader, *at, *to), strict=True))
            for at, to in sorted(progress.items())
        ]
        insert = upsert(connection, offsets)
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=offsets.primary_key.columns,
                set_={
                    "next_offset": insert.excluded.next_offset,
                    "event_time": sa.func.coalesce(insert.excluded.event_time, offsets.c.event_time),
                    "skipped": offsets.c.skipped + insert.excluded.skipped,
                },
                where=offsets.c.next_offset < insert.excluded.next_offset,
            ),
            rows,
        )


def move_progress(connection: Connection, reader: str, partition: Partition, next_offset: int) -> None:
    """Sets an offset, backwards too."""
    at = offsets.c.reader == reader, offsets.c.topic == partition[0], offsets.c.partition == partition[1]
    connection.execute(sa.delete(offsets).where(*at))
    save_progress(connection, reader, {partition: Progress(next_offset)})


def read_topic_ids(connection: Connection) -> dict[str, str]:
    return {row.name: row.topic_id for row in connection.execute(sa.select(topics))}


def save_topic_id(connection: Connection, name: str, topic_id: str) -> None:
    insert = upsert(connection, topics).values(name=name, topic_id=topic_id)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"topic_id": topic_id}))
