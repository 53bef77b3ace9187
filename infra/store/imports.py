"""The past interactions that `send` has sent, by the digests that are their request ids."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import upsert
from infra.store.tables import key, metadata

imported = sa.Table("imported", metadata, key("request_id", sa.Text))

_FIND = sa.select(imported.c.request_id).where(imported.c.request_id == sa.bindparam("request_id"))


def is_imported(connection: Connection, request_id: str) -> bool:
    return connection.scalar(_FIND, {"request_id": request_id}) is not None


def save_imported(connection: Connection, request_ids: Collection[str]) -> None:
    if request_ids:
        rows = [{"request_id": request_id} for request_id in request_ids]
        connection.execute(upsert(connection, imported).on_conflict_do_nothing(), rows)
