"""Slates. A decision is written once, and its window apart from it, so that a click rewrites little."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.tables import slates, waiting_clicks, windows
from schemas.joining import Slate, SlateSummary, Window
from schemas.log import encode

_PAGE = 2000
_decode_slate = msgspec.msgpack.Decoder(Slate).decode
_decode_window = msgspec.msgpack.Decoder(Window).decode
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode
_slates, _windows = slates.c, windows.c
_SHARDS = sa.bindparam("shards", type_=sa.BigInteger, expanding=True)
_TIME, _SINCE = sa.bindparam("time", type_=sa.Double), sa.bindparam("since", type_=sa.Double)
# A slate that an earlier format stored is in shard 0, and has no window once it is closed.
_SHARD = sa.func.coalesce(_windows.shard, 0)
_BOTH = slates.outerjoin(windows, _slates.request_id == _windows.request_id)
_WHOLE = sa.select(_slates.data, _SHARD, _windows.data).select_from(_BOTH)
_IF_OWN = sa.select(
    _slates.request_id, sa.case((_SHARD.in_(_SHARDS), _slates.data)), _SHARD, _windows.data
).select_from(_BOTH)
_DECISION = sa.select(_slates.data).where(_slates.request_id == _windows.request_id).scalar_subquery()
_OPEN = sa.select(_DECISION, _windows.shard, _windows.data).where(_windows.closes_at.is_not(None))
_DUE = (
    _OPEN.where(_windows.closes_at <= _TIME, _windows.shard.in_(_SHARDS))
    .order_by(_windows.closes_at, _windows.request_id)
    .limit(sa.bindparam("most"))
)
_SHOWN_AT = sa.func.coalesce(_slates.shown_at, _slates.expires_at - sa.bindparam("kept", type_=sa.Double))
_SUMMARIES = sa.select(
    _SHOWN_AT,
    sa.func.coalesce(_slates.number, 0),
    *_slates["request_id", "expires_at", "user_id", "session_id", "item_ids"],
).where(_slates.expires_at >= _SINCE, _SHOWN_AT <= _TIME)


def load_slates(connection: Connection, request_ids: Collection[str]) -> list[Slate]:
    """Of any shard."""
    if not request_ids:
        return []
    query = _by_request(connection.dialect.name, _WHOLE)
    return [_slate(*row) for row in bulk.fetch(connection, query, {"keys": list(request_ids)})]


def load_own_slates(
    connection: Connection, request_ids: Collection[str], shards: Collection[int]
) -> tuple[list[Slate], dict[str, int]]:
    """The slates that are in these shards, and for each of the others its shard."""
    own, owners = [], {}
    query, given = (
        _by_request(connection.dialect.name, _IF_OWN),
        {"keys": [*request_ids], "shards": [*shards]},
    )
    for request_id, data, shard, window in bulk.fetch(connection, query, given) if request_ids else ():
        if data is None:
            owners[request_id] = shard
        else:
            own.append(_slate(data, shard, window))
    return own, owners


def due_slates(connection: Connection, shards: Collection[int], clock: float, most: int) -> list[Slate]:
    rows = bulk.fetch(connection, _DUE, {"shards": list(shards), "time": clock, "most": most})
    return [_slate(*row) for row in rows]


def open_slates(connection: Connection) -> Iterator[Slate]:
    """Of all shards, a page at a time."""
    page, last = _OPEN.order_by(_windows.request_id).limit(_PAGE), ""
    while found := [_slate(*row) for row in connection.execute(page.where(_windows.request_id > last))]:
        yield from found
        last = found[-1].shown.request_id


def slate_summaries(
    connection: Connection, by: str, keys: Collection[str], span: tuple[float, float], kept: float
) -> Iterator[SlateSummary]:
    """The slates of these users or sessions that clicks dated within `span` may belong to.

    `by` is "user_id" or "session_id". Slates are `kept` this long, which dates those that 0.1.0 stored.
    """
    given = {"since": span[0], "time": span[1], "kept": kept}
    rows = bulk.latest_of_each(connection, _SUMMARIES, _slates[by], _slates.expires_at, keys, given)
    for *fields, item_ids in rows:
        yield SlateSummary._make((*fields, _decode_ids(item_ids)))


def save_slates(connection: Connection, new: Collection[Slate], stored: Collection[str], wall: float) -> None:
    """Writes slates whole. `stored` names those that replace one of the same request id."""
    rows = [_slate_row(slate, wall) for slate in new]
    replaced = [row[0] for row in rows if row[0] in stored]
    bulk.replace(connection, _slates.request_id, replaced, rows)
    bulk.replace(connection, _windows.request_id, replaced, _window_rows(new))


def save_windows(connection: Connection, changed: Iterable[Slate]) -> None:
    """Writes what has happened to slates that are stored."""
    bulk.put(connection, windows, _window_rows(changed))


def redact_slates(
    connection: Connection, user_ids: Collection[str], redacted: Callable[[Slate], Slate]
) -> None:
    """Takes these users out of their slates, a page at a time, so that the transaction never idles for long.

    Each keeps its `stored_at`, by which its vectors are kept.
    """
    theirs = bulk.among(connection, _slates.user_id, user_ids)
    page = _WHOLE.add_columns(_slates.stored_at).where(theirs).limit(_PAGE)
    while user_ids and (found := connection.execute(page).all()):
        changed = [redacted(_slate(*row[:-1])) for row in found]
        rows = [_slate_row(slate, row.stored_at) for slate, row in zip(changed, found, strict=True)]
        bulk.replace(connection, _slates.request_id, [slate.shown.request_id for slate in changed], rows)
        save_windows(connection, changed)


def merge_shards(connection: Connection, count: int) -> None:
    """Gives shard 0 the slates and clicks of those past `count`, which a topic that was made anew no longer has."""
    for table in (windows, waiting_clicks):
        connection.execute(sa.update(table).where(table.c.shard >= count).values(shard=0))


def sweep_slates(connection: Connection, clock: float, stored_before: float, most: int) -> int:
    """Deletes up to `most` closed slates that expired before `clock`, and says how many."""
    closes_at = sa.select(_windows.closes_at).where(_windows.request_id == _slates.request_id)
    old = sa.select(_slates.request_id).where(
        _slates.expires_at < clock, _slates.stored_at < stored_before, closes_at.scalar_subquery().is_(None)
    )
    gone = connection.scalars(old.order_by(_slates.expires_at, _slates.request_id).limit(most)).all()
    for table in (slates, windows):
        bulk.replace(connection, table.c.request_id, gone, [])
    return len(gone)


def _slate(data: bytes, shard: int, window: bytes | None) -> Slate:
    slate = _decode_slate(data)
    slate.shard = shard
    return slate if window is None else slate.with_window(_decode_window(window))


def _slate_row(slate: Slate, stored_at: float) -> tuple[Any, ...]:
    return (
        slate.shown.request_id,
        slate.shown.user_id,
        slate.expires_at,
        stored_at,
        encode(slate.shown.item_ids),
        encode(slate.with_window(Window())),
        slate.shown.session_id,
        slate.shown.time,
        slate.number,
    )


def _window_rows(changed: Iterable[Slate]) -> list[tuple[Any, ...]]:
    return [
        (each.shown.request_id, each.shard, None if each.closed else each.closes_at, encode(each.window()))
        for each in changed
    ]


@cache
def _by_request(dialect: str, query: Any) -> sa.Select[*tuple[Any, ...]]:
    narrowed: sa.Select[*tuple[Any, ...]] = query.where(bulk.among_keys(dialect, _slates.request_id))
    return narrowed
