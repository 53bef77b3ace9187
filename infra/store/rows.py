"""Reads and writes a model's rows. A row in `recent_rows` stands in for its namesake in `model_rows`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import sqlalchemy as sa
from msgspec import json
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql

from infra.store import bulk
from infra.store.tables import model_rows, recent_rows
from policy.state import Row

DROPPED = b""  # the data of a recent row that is no more
_PAGE = 2000
# The rows' bytes go as one value and the rest as JSON, since the driver spends microseconds on each value.
_PUT = """
    WITH written AS (
        INSERT INTO recent_rows
        SELECT %s, table_name, key, %s, substring(%b FROM start::int FOR length::int)
        FROM ROWS FROM (
            json_array_elements_text(%s::json), json_array_elements_text(%s::json),
            json_array_elements_text(%s::json), json_array_elements_text(%s::json)
        ) AS given (table_name, key, start, length)
        ON CONFLICT (model_id, table_name, key) DO UPDATE SET version = excluded.version, data = excluded.data
        RETURNING xmax = 0 AS is_new
    )
    SELECT count(*) FILTER (WHERE is_new) FROM written
"""


def namesake(rows: Table, column: str, model_id: Any, table: Any, key: Any) -> ColumnElement[Any]:
    """A column of one row, or null. Postgres looks it up by its key, whatever its statistics say."""
    found = rows.alias("found").c
    value = found[column] if column in found else sa.literal_column(f"found.{column}", sa.Text)
    query = sa.select(value).where(found.model_id == model_id, found.table_name == table, found.key == key)
    return query.correlate_except(found.key.table).scalar_subquery()


def is_current() -> ColumnElement[bool]:
    """That no recent row stands in for this one of `model_rows`."""
    at = model_rows.c
    return namesake(recent_rows, "version", at.model_id, at.table_name, at.key).is_(None)


@lru_cache(maxsize=256)
def keyed_rows(dialect: str, model_id: int, table: str, rows: Table = model_rows) -> ColumnElement[bool]:
    """That one of `rows` is this table's, and has one of the parameter `keys`.

    Given a plain list and statistics that are out of date, Postgres reads the whole table and compares each row with
    each key. So it is made to look the keys up one by one.
    """
    if dialect != "postgresql":
        at = rows.c
        return (at.model_id == model_id) & (at.table_name == table) & bulk.among_keys(dialect, at.key)
    keys = _wanted_keys()
    places = sa.select(namesake(rows, "ctid", model_id, table, keys.column)).select_from(keys)
    return sa.literal_column(f"{rows.name}.ctid") == sa.any_(sa.func.array(places.scalar_subquery()))


@lru_cache(maxsize=256)
def current_rows(dialect: str, model_id: int, table: str) -> sa.Subquery:
    """`key` and `data` for the parameter `keys`. A key without a row is left out, or has null or empty data."""
    if dialect != "postgresql":
        recent, flushed = (
            sa.select(rows.c.key, rows.c.data).where(keyed_rows(dialect, model_id, table, rows))
            for rows in (recent_rows, model_rows)
        )
        return sa.union_all(recent, flushed.where(is_current())).subquery()
    keys = _wanted_keys()
    data = (namesake(rows, "data", model_id, table, keys.column) for rows in (recent_rows, model_rows))
    return sa.select(keys.column.label("key"), sa.func.coalesce(*data).label("data")).subquery()


def _wanted_keys() -> Any:
    return sa.func.unnest(sa.bindparam("keys", type_=postgresql.ARRAY(sa.Text))).alias("wanted")


def put_recent(connection: Connection, model_id: int, version: int, rows: Sequence[Row]) -> int:
    """Returns how many of these rows are new among the recent ones."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name != "postgresql":
        keys = [(model_id, table, key) for table, key, _ in rows]
        old = "DELETE FROM recent_rows WHERE model_id = ? AND table_name = ? AND key = ?"
        replaced = connection.exec_driver_sql(old, keys).rowcount if keys else 0
        fresh = [(*key, version, row.data or DROPPED) for key, row in zip(keys, rows, strict=True)]
        bulk.append(connection, recent_rows, fresh)
        return len(rows) - replaced
    added = 0
    for first in range(0, len(rows), _PAGE):
        tables, names, data = zip(*rows[first : first + _PAGE], strict=True)
        pieces = [each or DROPPED for each in data]
        lengths = list(map(len, pieces))
        columns = tables, names, list(accumulate(lengths[:-1], initial=1)), lengths
        parameters = model_id, version, b"".join(pieces), *(json.encode(each).decode() for each in columns)
        added += driver.execute(_PUT, parameters, prepare=False).fetchone()[0]
    return added


class TableScan:
    """All rows of one of a model's tables, a page at a time.

    The recent rows come first, so a flush between two pages hides none.
    """

    def __init__(self, model_id: int, table: str) -> None:
        self._model_id, self._table = model_id, table
        self._sources, self._recent = [recent_rows, model_rows], set[str]()
        self._last: str | None = None

    @property
    def is_done(self) -> bool:
        return not self._sources

    def pages(self, connection: Connection) -> Iterator[dict[str, bytes]]:
        """The pages that are left, each with its rows by key. One may be empty."""
        while not self.is_done:
            yield self._page(connection)

    def _page(self, connection: Connection) -> dict[str, bytes]:
        source, recent = self._sources[0], self._recent
        rows = self._fetch(connection, source)
        page = {key: data for key, data in rows if data and key not in recent}
        if source is recent_rows:
            recent.update(key for key, _ in rows)
        if len(rows) == _PAGE:
            self._last = rows[-1][0]
        else:
            self._sources, self._last = self._sources[1:], None
        return page

    def _fetch(self, connection: Connection, source: Table) -> Sequence[Any]:
        at = source.c
        page = sa.select(at.key, at.data).where(at.model_id == self._model_id, at.table_name == self._table)
        if self._last is not None:
            page = page.where(at.key > self._last)
        return bulk.fetch(connection, page.order_by(at.key).limit(_PAGE))
