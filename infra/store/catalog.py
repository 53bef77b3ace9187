"""Items, users, erasures and cooldowns, versioned so that deciders read only what changed."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.tables import cooldowns, erased_users, items, users
from schemas.joining import Cooldown, user_digest
from schemas.log import Item, User, decode_item, decode_user, encode

_PAGE = 2000
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode


def load_items(connection: Connection, item_ids: Collection[str]) -> dict[str, Item]:
    rows = bulk.select_among(connection, items.c.item_id, item_ids, items.c.item_id, items.c.data)
    return {item_id: decode_item(data) for item_id, data in rows}


def all_items(connection: Connection) -> Iterator[Item]:
    """A page at a time, so that memory does not hold every item's embedding at once."""
    page = sa.select(items.c.item_id, items.c.data).order_by(items.c.item_id).limit(_PAGE)
    rows = connection.execute(page).all()
    while rows:
        yield from (decode_item(data) for _, data in rows)
        rows = connection.execute(page.where(items.c.item_id > rows[-1].item_id)).all()


def items_since(connection: Connection, version: int) -> list[Item]:
    return [
        decode_item(data)
        for data in connection.scalars(sa.select(items.c.data).where(items.c.version > version))
    ]


def save_items(connection: Connection, changed: Collection[Item], version: int) -> None:
    rows = [(item.item_id, version, encode(item)) for item in changed]
    bulk.replace(connection, items.c.item_id, [item.item_id for item in changed], rows)


def load_users(connection: Connection, user_ids: Collection[str]) -> dict[str, User]:
    rows = bulk.select_among(connection, users.c.user_id, user_ids, users.c.user_id, users.c.data)
    return {user_id: decode_user(data) for user_id, data in rows}


def all_users(connection: Connection) -> Iterator[User]:
    return map(decode_user, connection.scalars(sa.select(users.c.data)))


def users_since(connection: Connection, version: int) -> list[str]:
    """The digests of the users who changed or were erased."""
    changed = connection.scalars(sa.select(users.c.user_id).where(users.c.version > version))
    erased = connection.scalars(sa.select(erased_users.c.digest).where(erased_users.c.version > version))
    return [*map(user_digest, changed), *erased]


def save_users(connection: Connection, changed: Collection[User], version: int) -> None:
    rows = [(user.user_id, version, encode(user)) for user in changed if not user.removed]
    bulk.replace(connection, users.c.user_id, [user.user_id for user in changed], rows)


def load_erasures(connection: Connection, user_ids: Collection[str]) -> dict[str, float]:
    """When each of these users was last erased, by digest."""
    table = erased_users.c
    return dict(
        bulk.select_among(connection, table.digest, set(map(user_digest, user_ids)), table.digest, table.time)
    )


def save_erasures(connection: Connection, times: dict[str, float], version: int) -> None:
    """`times` is by user id. Their cooldowns go too."""
    rows = [(user_digest(user_id), version, time) for user_id, time in times.items()]
    bulk.replace(connection, erased_users.c.digest, [row[0] for row in rows], rows)
    bulk.replace(connection, cooldowns.c.user_id, times, [])


def load_cooldowns(connection: Connection, user_ids: Collection[str]) -> list[Cooldown]:
    rows = bulk.select_among(
        connection,
        cooldowns.c.user_id,
        user_ids,
        cooldowns.c.user_id,
        cooldowns.c.item_ids,
        cooldowns.c.until,
    )
    return [Cooldown(user_id, _decode_ids(item_ids), until) for user_id, item_ids, until in rows]


def cooldowns_since(connection: Connection, version: int) -> list[Cooldown]:
    rows = connection.execute(
        sa.select(cooldowns.c.user_id, cooldowns.c.item_ids, cooldowns.c.until).where(
            cooldowns.c.version > version
        )
    )
    return [Cooldown(user_id, _decode_ids(item_ids), until) for user_id, item_ids, until in rows]


def save_cooldowns(connection: Connection, new: Sequence[Cooldown], version: int) -> None:
    rows = [
        (version, number, cooldown.user_id, cooldown.until, encode(cooldown.item_ids))
        for number, cooldown in enumerate(new)
    ]
    bulk.append(connection, cooldowns, rows)
