"""The join's rows: slates, waiting clicks, event ids, and who tagged what."""

import math
from collections.abc import Collection, Iterable, Mapping

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection
from xxhash import xxh3_128_hexdigest

from infra.store import bulk
from infra.store.tables import cooldowns, event_ids, slates, taggings, waiting_clicks
from schemas.joining import PendingClick, Slate
from schemas.log import encode

# The most windows that close, or waiting clicks that are settled, in one transaction.
MOST_DUE = 2000

_decode_slate = msgspec.msgpack.Decoder(Slate).decode
_decode_waiting = msgspec.msgpack.Decoder(PendingClick).decode
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode
_waiting = waiting_clicks.c
_TIME = sa.bindparam("time", type_=sa.Double)
_DUE = (
    sa.select(slates.c.data)
    .where(slates.c.closes_at <= _TIME)
    .order_by(slates.c.closes_at, slates.c.request_id)
)
_READY = (
    sa.select(_waiting.data)
    .where(_waiting.unresolved_at <= _TIME)
    .order_by(_waiting.unresolved_at, _waiting.number)
)
_EXPIRED = (
    sa.select(_waiting.data).where(_waiting.expires_at < _TIME).order_by(_waiting.expires_at, _waiting.number)
)
_DUE, _READY, _EXPIRED = (query.limit(MOST_DUE) for query in (_DUE, _READY, _EXPIRED))
_NOT_READY = sa.select(sa.func.min(_waiting.unresolved_at)).where(_waiting.unresolved_at > _TIME)


def load_slates(connection: Connection, request_ids: Collection[str]) -> list[Slate]:
    rows = bulk.select_among(connection, slates.c.request_id, request_ids, slates.c.data)
    return [_decode_slate(data) for (data,) in rows]


def due_slates(connection: Connection, clock: float) -> list[Slate]:
    return [_decode_slate(data) for data in connection.scalars(_DUE, {"time": clock})]


def requests_of(connection: Connection, user_ids: Collection[str]) -> list[tuple[str, str, list[str]]]:
    """The request id, the user and the items of each slate that these users were shown."""
    rows = bulk.select_among(
        connection, slates.c.user_id, user_ids, slates.c.request_id, slates.c.user_id, slates.c.item_ids
    )
    return [(request_id, user_id, _decode_ids(item_ids)) for request_id, user_id, item_ids in rows]


def save_slates(
    connection: Connection, changed: Iterable[Slate], stored: Collection[str], wall: float
) -> None:
    """`stored` names the slates that the database already has."""
    rows = [
        (
            slate.shown.request_id,
            slate.shown.user_id,
            None if slate.closed else slate.closes_at,
            slate.expires_at,
            wall,
            encode(slate.shown.item_ids),
            encode(slate),
        )
        for slate in changed
    ]
    bulk.replace(connection, slates.c.request_id, [row[0] for row in rows if row[0] in stored], rows)


def waiting_for(
    connection: Connection, request_ids: Collection[str], user_ids: Collection[str]
) -> list[PendingClick]:
    by_request = bulk.select_among(connection, _waiting.request_id, request_ids, _waiting.data)
    by_user = bulk.select_among(connection, _waiting.user_id, user_ids, _waiting.data)
    return [_decode_waiting(data) for (data,) in (*by_request, *by_user)]


def ready_clicks(connection: Connection, decided: float) -> tuple[list[PendingClick], float]:
    """Unresolved clicks up to `decided`, and the time of the first one that is left."""
    ready = [_decode_waiting(data) for data in connection.scalars(_READY, {"time": decided})]
    if len(ready) == MOST_DUE:
        return ready, ready[-1].signal.time
    left = connection.scalar(_NOT_READY, {"time": decided})
    return ready, math.inf if left is None else left


def expired_clicks(connection: Connection, decided: float) -> list[PendingClick]:
    return [_decode_waiting(data) for data in connection.scalars(_EXPIRED, {"time": decided})]


def save_waiting(connection: Connection, changed: Iterable[PendingClick], stale: Collection[int]) -> None:
    rows = [
        (
            click.number,
            click.request_id,
            click.user_id,
            click.signal.time if click.unresolved else None,
            click.expires_at,
            encode(click),
        )
        for click in changed
    ]
    bulk.replace(connection, _waiting.number, stale, rows)


def load_event_ids(connection: Connection, ids: Collection[str]) -> dict[str, float]:
    return dict(
        bulk.select_among(connection, event_ids.c.event_id, ids, event_ids.c.event_id, event_ids.c.expires_at)
    )


def save_event_ids(
    connection: Connection, expiries: Mapping[str, float], stored: Collection[str], wall: float
) -> None:
    rows = [(event_id, expires_at, wall) for event_id, expires_at in expiries.items()]
    bulk.replace(connection, event_ids.c.event_id, [each for each in expiries if each in stored], rows)


def load_taggings(
    connection: Connection, user_tags: Collection[tuple[str, str]], user_ids: Collection[str]
) -> list[tuple[str, str, str, str]]:
    """The user, tag key, item and spelling of each use of these users' tags, and of all tags of `user_ids`."""
    columns = taggings.c.user_id, taggings.c.tag_key, taggings.c.item_id, taggings.c.spelling
    digests = [_digest(*each) for each in user_tags]
    return [
        *bulk.select_among(connection, taggings.c.user_tag_digest, digests, *columns),
        *bulk.select_among(connection, taggings.c.user_id, user_ids, *columns),
    ]


def save_taggings(connection: Connection, spellings: Mapping[tuple[str, str, str], str | None]) -> None:
    """By user, tag key and item. None withdraws."""
    rows = [
        (_digest(*use), _digest(*use[:2]), *use, text) for use, text in spellings.items() if text is not None
    ]
    bulk.replace(connection, taggings.c.digest, [_digest(*use) for use in spellings], rows)


def sweep(connection: Connection, clock: float, stored_before: float) -> None:
    """Deletes what expired before `clock`. Slates and ids go only if they were also stored long enough ago."""
    old = slates.c.expires_at < clock, slates.c.stored_at < stored_before, slates.c.closes_at.is_(None)
    connection.execute(sa.delete(slates).where(*old))
    connection.execute(
        sa.delete(event_ids).where(event_ids.c.expires_at < clock, event_ids.c.stored_at < stored_before)
    )
    connection.execute(sa.delete(cooldowns).where(cooldowns.c.until < clock))


def _digest(*ids: str) -> str:
    return xxh3_128_hexdigest("\0".join(ids).encode())
