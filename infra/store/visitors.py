"""All that a decider needs of some users, in one statement, since a request waits for it."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import among_keys
from infra.store.models import keyed_rows
from infra.store.tables import model_rows, rests, users
from schemas.joining import Rest
from schemas.log import User, decode_user

_USERS, _RESTS = -2, -1  # the other parts of the statement are numbered as the tables are


class StoredVisitors(NamedTuple):
    users: dict[str, User]
    rests: list[Rest]
    rows: list[dict[str, bytes]]  # for each table, by user


def load_visitors(
    connection: Connection, user_ids: Collection[str], tables: tuple[tuple[int, str], ...]
) -> StoredVisitors:
    """`tables` are of users' rows, each named with its model's id."""
    found = StoredVisitors({}, [], [{} for _ in tables])
    statement = _statement(connection.dialect.name, tables)
    for part, user_id, data, until in connection.execute(statement, {"keys": list(user_ids)}).all():
        if part == _USERS:
            found.users[user_id] = decode_user(data)
        elif part == _RESTS:
            found.rests.append(Rest(user_id, msgspec.msgpack.decode(data), until))
        else:
            found.rows[part][user_id] = data
    return found


@lru_cache(maxsize=16)
def _statement(dialect: str, tables: tuple[tuple[int, str], ...]) -> sa.Executable:
    def part(number: int, key: sa.Column[Any], data: sa.Column[Any], until: Any = 0.0) -> Any:
        columns = sa.literal_column(str(number), sa.Integer), key, data, sa.cast(until, sa.Double)
        return sa.select(*columns)

    at = model_rows.c
    return sa.union_all(
        part(_USERS, users.c.user_id, users.c.data).where(among_keys(dialect, users.c.user_id)),
        part(_RESTS, rests.c.user_id, rests.c.item_ids, rests.c.until).where(
            among_keys(dialect, rests.c.user_id)
        ),
        *(
            part(number, at.key, at.data).where(keyed_rows(dialect, model_id, table))
            for number, (model_id, table) in enumerate(tables)
        ),
    )
