"""All that a decider needs of some users, in one statement, since a request waits for it."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.bulk import among_keys, fetch
from infra.store.catalog import COOLDOWN, cooldown_of
from infra.store.rows import current_rows
from infra.store.tables import cooldowns, users
from schemas.joining import Cooldown
from schemas.log import User, decode_user

_USERS, _COOLDOWNS = -2, -1  # the other parts of the statement are numbered as the tables are


class StoredUsers(NamedTuple):
    """Some visitors' features, cooldowns and model rows."""

    users: dict[str, User]
    cooldowns: list[Cooldown]
    rows: list[dict[str, bytes]]  # for each table, by user


def load_served_users(
    connection: Connection, user_ids: Collection[str], tables: tuple[tuple[int, str], ...]
) -> StoredUsers:
    """`tables` are of users' rows, each named with its model's id."""
    found = StoredUsers({}, [], [{} for _ in tables])
    statement = _statement(connection.dialect.name, tables)
    for part, user_id, data, *span in fetch(connection, statement, {"keys": list(user_ids)}):
        if part == _USERS:
            found.users[user_id] = decode_user(data)
        elif part == _COOLDOWNS:
            found.cooldowns.append(cooldown_of(user_id, data, *span))
        elif data:
            found.rows[part][user_id] = data
    return found


@lru_cache(maxsize=16)
def _statement(dialect: str, tables: tuple[tuple[int, str], ...]) -> sa.Executable:
    def part(number: int, *columns: sa.ColumnElement[Any]) -> Any:
        padding = (sa.cast(sa.null(), each.type) for each in COOLDOWN[len(columns) :])
        return sa.select(sa.literal_column(str(number), sa.Integer), *columns, *padding)

    return sa.union_all(
        part(_USERS, users.c.user_id, users.c.data).where(among_keys(dialect, users.c.user_id)),
        part(_COOLDOWNS, *COOLDOWN).where(among_keys(dialect, cooldowns.c.user_id)),
        *(
            part(number, *current_rows(dialect, model_id, table).c)
            for number, (model_id, table) in enumerate(tables)
        ),
    )
