"""What the live join has begun and not finished."""

from collections.abc import Iterator

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.tables import slates, waiting_clicks
from schemas.joining import PendingClick, Slate
from schemas.log import DecisionRecord
from schemas.records import Record

_PAGE = 2000


def open_decisions(connection: Connection) -> Iterator[DecisionRecord]:
    page = sa.select(slates.c.request_id, slates.c.data).where(slates.c.closes_at.is_not(None))
    page, last = page.order_by(slates.c.request_id).limit(_PAGE), ""
    while rows := connection.execute(page.where(slates.c.request_id > last)).all():
        yield from (msgspec.msgpack.decode(row.data, type=Slate).shown for row in rows)
        last = rows[-1].request_id


def waiting_records(connection: Connection) -> Iterator[Record]:
    for data in connection.scalars(sa.select(waiting_clicks.c.data)):
        yield msgspec.msgpack.decode(data, type=PendingClick).record
