"""The join's rows: slates, pending and organic clicks, sessions, event ids, and who tagged what."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection
from xxhash import xxh3_128_hexdigest

from infra.store import bulk
from infra.store.tables import (
    cooldowns,
    event_ids,
    organic_clicks,
    sessions,
    slates,
    taggings,
    waiting_clicks,
)
from schemas import limits
from schemas.joining import OrganicClick, PendingClick, Session, Slate, SlateSummary
from schemas.log import encode

_decode_slate = msgspec.msgpack.Decoder(Slate).decode
_decode_waiting = msgspec.msgpack.Decoder(PendingClick).decode
_decode_organic = msgspec.msgpack.Decoder(OrganicClick).decode
_decode_session = msgspec.msgpack.Decoder(Session).decode
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode
_slates, _waiting, _organic = slates.c, waiting_clicks.c, organic_clicks.c
_TIME, _SINCE = sa.bindparam("time", type_=sa.Double), sa.bindparam("since", type_=sa.Double)
_DUE, _READY, _EXPIRED = (
    sa.select(by.table.c.data).where(condition).order_by(by, then).limit(sa.bindparam("most"))
    for condition, by, then in [
        (_slates.closes_at <= _TIME, _slates.closes_at, _slates.request_id),
        (_waiting.unresolved_at <= _TIME, _waiting.unresolved_at, _waiting.number),
        (
            (_waiting.expires_at < _TIME) & _waiting.unresolved_at.is_(None),
            _waiting.expires_at,
            _waiting.number,
        ),
    ]
)
_NOT_READY = sa.select(sa.func.min(_waiting.unresolved_at)).where(_waiting.unresolved_at > _TIME)
_SHOWN_AT = sa.func.coalesce(_slates.shown_at, _slates.expires_at - sa.bindparam("kept", type_=sa.Double))
_SUMMARIES = sa.select(
    _SHOWN_AT,
    sa.func.coalesce(_slates.number, 0),
    *_slates["request_id", "expires_at", "user_id", "session_id", "item_ids"],
).where(_slates.expires_at >= _SINCE, _SHOWN_AT <= _TIME)
_LATER_ORGANIC = sa.select(_organic.visitor, _organic.data).where(_organic.time > _SINCE)
_PAGE = 2000
# The most expired rows of a table that one transaction deletes.
_SWEPT_TOGETHER = 100_000


def load_slates(connection: Connection, request_ids: Collection[str]) -> list[Slate]:
    return [_decode_slate(data) for data in _data(connection, _slates.request_id, request_ids)]


def redact_slates(
    connection: Connection, user_ids: Collection[str], redacted: Callable[[Slate], Slate], wall: float
) -> None:
    """Takes these users out of their slates, a page at a time, so that the transaction never idles for long."""
    page = sa.select(_slates.data).where(bulk.among(connection, _slates.user_id, user_ids)).limit(_PAGE)
    while user_ids and (rows := connection.scalars(page).all()):
        changed = [redacted(_decode_slate(data)) for data in rows]
        save_slates(connection, changed, {slate.shown.request_id for slate in changed}, wall)


def due_slates(connection: Connection, clock: float, most: int) -> list[Slate]:
    return [_decode_slate(data) for data in connection.scalars(_DUE, {"time": clock, "most": most})]


def slate_summaries(
    connection: Connection, by: str, keys: Collection[str], span: tuple[float, float], kept: float
) -> Iterator[SlateSummary]:
    """The slates of these users or sessions that clicks dated within `span` may belong to.

    `by` is "user_id" or "session_id". Slates are `kept` this long, which dates those that 0.1.0 stored.
    """
    given = {"since": span[0], "time": span[1], "kept": kept}
    for *fields, item_ids in _latest_of_each(
        connection, _SUMMARIES, _slates[by], _slates.expires_at, keys, given
    ):
        yield SlateSummary._make((*fields, _decode_ids(item_ids)))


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
            slate.shown.session_id,
            slate.shown.time,
            slate.number,
        )
        for slate in changed
    ]
    bulk.replace(connection, _slates.request_id, [row[0] for row in rows if row[0] in stored], rows)


def waiting_for(
    connection: Connection, request_ids: Collection[str], user_ids: Collection[str]
) -> list[PendingClick]:
    found = _data(connection, _waiting.request_id, request_ids) + _data(
        connection, _waiting.user_id, user_ids
    )
    return [_decode_waiting(data) for data in found]


def ready_clicks(connection: Connection, decided: float, most: int) -> tuple[list[PendingClick], float]:
    """Unresolved clicks that are due by `decided`, and when the first one that is left is due."""
    ready = [_decode_waiting(data) for data in connection.scalars(_READY, {"time": decided, "most": most})]
    if len(ready) == most:
        return ready, ready[-1].due
    left = connection.scalar(_NOT_READY, {"time": decided})
    return ready, math.inf if left is None else left


def expired_clicks(connection: Connection, decided: float, most: int) -> list[PendingClick]:
    return [_decode_waiting(data) for data in connection.scalars(_EXPIRED, {"time": decided, "most": most})]


def save_waiting(connection: Connection, changed: Iterable[PendingClick], stale: Collection[int]) -> None:
    rows = [
        (
            click.number,
            click.request_id,
            click.user_id,
            click.due if click.unresolved else None,
            click.expires_at,
            encode(click),
        )
        for click in changed
    ]
    bulk.replace(connection, _waiting.number, stale, rows)


def organic_after(connection: Connection, visitors: Collection[str], time: float) -> list[OrganicClick]:
    found = _latest_of_each(
        connection, _LATER_ORGANIC, _organic.visitor, _organic.time, visitors, {"since": time}
    )
    return [_decode_organic(data) for _, data in found]


def save_organic(
    connection: Connection, new: Iterable[OrganicClick], gone: Collection[int], wall: float
) -> None:
    rows = [
        (each.number, each.visitor, each.signal.time, each.expires_at, wall, encode(each)) for each in new
    ]
    bulk.replace(connection, _organic.number, gone, rows)


def delete_organic(connection: Connection, visitors: Collection[str]) -> None:
    bulk.replace(connection, _organic.visitor, visitors, [])


def load_sessions(
    connection: Connection, session_ids: Collection[str], user_ids: Collection[str]
) -> list[Session]:
    found = _data(connection, sessions.c.session_id, session_ids)
    return [_decode_session(data) for data in found + _data(connection, sessions.c.user_id, user_ids)]


def save_sessions(connection: Connection, changed: Collection[Session], wall: float) -> None:
    rows = [(each.session_id, each.user_id, each.expires_at, wall, encode(each)) for each in changed]
    bulk.replace(connection, sessions.c.session_id, [each.session_id for each in changed], rows)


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
    """Deletes what expired before `clock`. All but cooldowns go only if they were also stored long enough ago."""
    for table in (slates, event_ids, organic_clicks, sessions):
        [key] = table.primary_key
        old = sa.select(key).where(table.c.expires_at < clock, table.c.stored_at < stored_before)
        if table is slates:
            old = old.where(_slates.closes_at.is_(None))
        old = old.order_by(table.c.expires_at, key).limit(_SWEPT_TOGETHER)
        connection.execute(sa.delete(table).where(key.in_(old)))
    connection.execute(sa.delete(cooldowns).where(cooldowns.c.until < clock))


def _data(connection: Connection, key: sa.Column[Any], keys: Collection[str]) -> list[bytes]:
    return [data for (data,) in bulk.select_among(connection, key, keys, key.table.c.data)]


def _latest_of_each(
    connection: Connection,
    query: sa.Select[Any],
    key: sa.Column[str],
    time: sa.Column[float],
    keys: Collection[str],
    given: dict[str, float],
) -> Iterator[Any]:
    """The query's rows for `keys`, and of a key with very many only the latest, so that none holds up the rest."""
    left, page = set(keys), _page(connection.dialect.name, query, key, time)
    while left:
        rows = connection.execute(page, given | {"keys": list(left), "most": limits.MATCHED}).all()
        if len(rows) < limits.MATCHED:
            yield from rows
            return
        place = rows[0]._fields.index(key.name)
        # The last key may be cut short. It is read again, unless it filled the page alone.
        whole = [row for row in rows if row[place] != rows[-1][place]] or rows
        left -= {row[place] for row in whole}
        yield from whole


@cache
def _page(dialect: str, query: sa.Select[Any], key: sa.Column[str], time: sa.Column[float]) -> sa.Select[Any]:
    among = bulk.among_keys(dialect, key)
    return query.where(among).order_by(key.desc(), time.desc()).limit(sa.bindparam("most"))


def _digest(*ids: str) -> str:
    return xxh3_128_hexdigest("\0".join(ids).encode())
