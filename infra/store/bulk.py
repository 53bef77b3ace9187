"""Many rows at a time, by each database's quickest way."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

from schemas import limits, timing

# One COPY lasts at most this share of the time after which its worker would be taken for frozen.
_COPY_SHARE = 0.1
_POSTGRES_TYPES = {str: "text", int: "int8", float: "float8", bytes: "bytea", bool: "bool"}


class _BinaryCursor(psycopg.Cursor[Any]):
    """Has Postgres send values as they are stored."""

    def __init__(self, connection: psycopg.Connection[Any], **options: Any) -> None:
        super().__init__(connection, **options)
        self.format = psycopg.pq.Format.BINARY


def fetch(connection: Connection, query: sa.Executable, given: dict[str, Any] | None = None) -> Sequence[Any]:
    """All rows of a query for many bytes. SQLAlchemy would have them sent as text, at several times the cost."""
    if connection.dialect.name != "postgresql":
        return connection.execute(query, given).all()
    driver: Any = connection.connection.driver_connection
    driver.cursor_factory = _BinaryCursor
    try:
        return connection.execute(query, given).all()
    finally:
        driver.cursor_factory = psycopg.Cursor


def among(connection: Connection, column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """`column IN values`, as one statement for any number of values."""
    if connection.dialect.name == "postgresql":
        return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(column.type)))
    return column.in_(list(values))


def among_keys(dialect: str, column: ColumnElement[Any]) -> ColumnElement[bool]:
    """The same for the parameter `keys`, a list. Building a statement costs more than running it, so keep it."""
    if dialect == "postgresql":
        return column == sa.any_(sa.bindparam("keys", type_=postgresql.ARRAY(column.type)))
    return column.in_(sa.bindparam("keys", expanding=True))


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that takes `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)


def append(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Inserts rows that give every column, in the table's order."""
    if not rows:
        return
    if connection.dialect.name != "postgresql":
        connection.exec_driver_sql(
            f"INSERT INTO {table.name} VALUES ({','.join('?' * len(table.c))})", list(rows)
        )
        return
    statement, types = _copy_statement(table)
    driver: Any = connection.connection.driver_connection
    done = 0
    while done < len(rows):
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(types)
            until = time.monotonic() + timing.TRANSACTION_IDLE * _COPY_SHARE
            for row in islice(rows, done, None):
                copy.write_row(row)
                done += 1
                if time.monotonic() > until:
                    break


def put(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], rising: str = "") -> None:
    """Inserts whole rows, or updates those of the same key, by one statement that `last_round_trip` can hold.

    Where writers overlap, which they can't in SQLite, a row stays if it has more in the column `rising`.
    """
    if not rows:
        return
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_put_statement(table, rising), tuple(map(list, zip(*rows, strict=True))))
    else:
        marks = ",".join("?" * len(table.c))
        connection.exec_driver_sql(f"INSERT OR REPLACE INTO {table.name} VALUES ({marks})", list(rows))


@contextmanager
def last_round_trip(connection: Connection) -> Iterator[None]:
    """Sends the statements inside, which return nothing, together with COMMIT. Locks then wait for no network."""
    if connection.dialect.name != "postgresql":
        yield
        return
    driver: Any = connection.connection.driver_connection
    with driver.pipeline():
        yield
        driver.execute("COMMIT", prepare=False)


def replace(
    connection: Connection,
    key: sa.Column[Any],
    keys: Collection[Any],
    rows: Sequence[tuple[Any, ...]],
    *within: ColumnElement[bool],
) -> None:
    """Deletes the rows of `keys` and inserts `rows`. Where another writer got in between, it is a `Conflict`."""
    if keys:
        connection.execute(sa.delete(key.table).where(among(connection, key, keys), *within))
    append(connection, key.table, rows)


def select_among(
    connection: Connection, key: sa.Column[Any], keys: Collection[Any], *columns: sa.Column[Any]
) -> Iterable[Any]:
    """The rows of `keys`, with no query where there are none."""
    if not keys:
        return []
    return fetch(connection, _select(connection.dialect.name, key, columns), {"keys": list(keys)})


def latest_of_each(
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
    among = among_keys(dialect, key)
    return query.where(among).order_by(key.desc(), time.desc()).limit(sa.bindparam("most"))


@cache
def _put_statement(table: Table, rising: str) -> str:
    names, keys = (
        ", ".join(f'"{each.name}"' for each in columns) for columns in (table.c, table.primary_key)
    )
    arrays = ", ".join(f"%b::{_POSTGRES_TYPES[each.type.python_type]}[]" for each in table.c)
    updates = ", ".join(f'"{each.name}" = excluded."{each.name}"' for each in table.c if not each.primary_key)
    return (
        f"INSERT INTO {table.name} ({names}) SELECT * FROM unnest({arrays}) "
        f"ON CONFLICT ({keys}) DO UPDATE SET {updates}"
    ) + (rising and f" WHERE {table.name}.{rising} < excluded.{rising}")


@cache
def _select(dialect: str, key: sa.Column[Any], columns: tuple[sa.Column[Any], ...]) -> sa.Select[Any]:
    return sa.select(*columns).where(among_keys(dialect, key))


@cache
def _copy_statement(table: Table) -> tuple[str, list[str]]:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    types = [_POSTGRES_TYPES[column.type.python_type] for column in table.c]
    return f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)", types
