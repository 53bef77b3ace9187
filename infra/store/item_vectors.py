"""The items' vectors that slates and the log refer to."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.commits import read_last_commit
from infra.store.database import Database
from infra.store.tables import item_vectors, slates
from schemas.timing import VECTOR_USE_NOTED

_vectors = item_vectors.c
_PURGED_TOGETHER = 5_000  # the join waits meanwhile


def load_vectors(database: Database, references: Collection[bytes]) -> dict[bytes, bytes]:
    with database.read() as connection:
        return dict(
            bulk.select_among(connection, _vectors.reference, references, *_vectors["reference", "data"])
        )


def last_uses(connection: Connection, references: Collection[bytes]) -> dict[bytes, float]:
    """Of those that are stored."""
    return dict(
        bulk.select_among(connection, _vectors.reference, references, *_vectors["reference", "used_at"])
    )


def add_vectors(connection: Connection, vectors: Mapping[bytes, bytes], used_at: float) -> None:
    rows = [(reference, used_at, data) for reference, data in vectors.items()]
    bulk.put(connection, item_vectors, rows, rising="used_at")


def note_uses(connection: Connection, references: Collection[bytes], used_at: float) -> None:
    """It never goes back, since another worker may be relying on the later time."""
    if references:
        behind = bulk.among(connection, _vectors.reference, references), _vectors.used_at < used_at
        connection.execute(sa.update(item_vectors).where(*behind).values(used_at=used_at))


def purge_vectors(connection: Connection, log_begins_at: float) -> int:
    """Deletes some of those that no slate refers to, nor a log that begins at this wall time. Says how many."""
    before = log_begins_at - VECTOR_USE_NOTED
    if connection.scalar(sa.select(_vectors.reference).where(_vectors.used_at < before).limit(1)) is None:
        return 0
    # A transaction that has found a vector here does not store it again, so none may be under way.
    read_last_commit(connection, lock=True)
    if oldest := connection.scalar(sa.select(sa.func.min(slates.c.stored_at))):
        before = min(before, oldest - VECTOR_USE_NOTED)
    unused = sa.select(_vectors.reference).where(_vectors.used_at < before).limit(_PURGED_TOGETHER)
    return connection.execute(sa.delete(item_vectors).where(_vectors.reference.in_(unused))).rowcount
