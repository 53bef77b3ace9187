"""The past interactions that `send` has sent, by the digests that are their request ids."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import select_among, upsert
from infra.store.tables import key, metadata

imported = sa.Table("imported", metadata, key("request_id", sa.Text))


def imported_among(connection: Connection, request_ids: Collection[str]) -> set[str]:
    column = imported.c.request_id
    return {request_id for (request_id,) in select_among(connection, column, request_ids, column)}


def save_imported(connection: Connection, request_ids: Collection[str]) -> None:
    if request_ids:
        rows = [{"request_id": request_id} for request_id in request_ids]
        connection.execute(upsert(connection, imported).on_conflict_do_nothing(), rows)
