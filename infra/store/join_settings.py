"""The settings by which every worker joins, whatever its own file says."""

from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import upsert
from infra.store.tables import key, metadata, required

join_settings = sa.Table(
    "join_settings", metadata, key("id", sa.BigInteger), required("data", sa.LargeBinary)
)


def read_join_settings(connection: Connection) -> dict[str, dict[str, Any]]:
    """By table of the configuration, and then by key. Empty until some are saved."""
    data = connection.scalar(sa.select(join_settings.c.data))
    return {} if data is None else msgspec.msgpack.decode(data, type=dict[str, dict[str, Any]])


def save_join_settings(connection: Connection, tables: dict[str, dict[str, Any]]) -> None:
    fresh = {"data": msgspec.msgpack.encode(tables)}
    insert = upsert(connection, join_settings).values(id=1, **fresh)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=fresh))
