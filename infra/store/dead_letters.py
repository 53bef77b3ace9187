"""Dead letters, each with its whole record."""

import time
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import upsert
from infra.store.tables import dead_letters
from schemas.log import encode
from schemas.records import Rejection


def save_dead_letters(connection: Connection, rejections: Sequence[Rejection]) -> None:
    """A record that is read again makes no second letter."""
    if rejections:
        now = time.time()
        rows = [
            {"id": each.id, "stored_at": now, "reason": each.reason, "data": encode(each.record)}
            for each in rejections
        ]
        connection.execute(upsert(connection, dead_letters).on_conflict_do_nothing(), rows)


def count_dead_letters(connection: Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(dead_letters)).scalar_one()
