"""Items, users, erasures and cooldowns, versioned so that deciders read only what changed."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection
from xxhash import xxh3_64_intdigest

from infra.store import bulk
from infra.store.erasures import erasure_times, keyed_digest, save_erasure_times
from infra.store.tables import cooldowns, erased_users, items, users
from schemas import limits
from schemas.joining import EVERYONE, Cooldown, session_key, user_digest
from schemas.log import Item, SessionLink, User, decode_item, decode_user, encode

_PAGE = 2000
# A visitor's cooldowns are trimmed after one in this many, drawn by a hash, so that no count has to be kept.
_TRIM_EVERY = 256
_cooling = cooldowns.c
COOLDOWN = tuple(_cooling["user_id", "item_ids", "until", "since", "shown"])
_VERSIONS = sa.select(
    *(sa.select(sa.func.max(table.c.version)).scalar_subquery() for table in (items, users, erased_users))
)
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode


def load_items(connection: Connection, item_ids: Collection[str]) -> dict[str, Item]:
    rows = bulk.select_among(connection, items.c.item_id, item_ids, items.c.item_id, items.c.data)
    return {item_id: decode_item(data) for item_id, data in rows}


def all_items(connection: Connection) -> Iterator[Item]:
    """A page at a time, so that memory does not hold every item's embedding at once."""
    page = sa.select(items.c.item_id, items.c.data).order_by(items.c.item_id).limit(_PAGE)
    rows = bulk.fetch(connection, page)
    while rows:
        yield from (decode_item(data) for _, data in rows)
        rows = bulk.fetch(connection, page.where(items.c.item_id > rows[-1].item_id))


def catalog_version(connection: Connection) -> int:
    """The version of the latest change to an item or a user. Any later one has a higher version."""
    return max(version or 0 for version in connection.execute(_VERSIONS).one())


def items_since(connection: Connection, version: int) -> list[Item]:
    return [
        decode_item(data)
        for data in connection.scalars(sa.select(items.c.data).where(items.c.version > version))
    ]


def save_items(connection: Connection, changed: Collection[Item], version: int) -> None:
    rows = [(item.item_id, version, encode(item)) for item in changed if not item.purged]
    bulk.replace(connection, items.c.item_id, [item.item_id for item in changed], rows)


def load_users(connection: Connection, user_ids: Collection[str]) -> dict[str, User]:
    rows = bulk.select_among(connection, users.c.user_id, user_ids, users.c.user_id, users.c.data)
    return {user_id: decode_user(data) for user_id, data in rows}


def all_users(connection: Connection) -> Iterator[User]:
    return map(decode_user, connection.scalars(sa.select(users.c.data)))


def users_since(connection: Connection, version: int) -> list[str]:
    """The keyed digests of the users who changed or were erased."""
    changed = connection.scalars(sa.select(users.c.user_id).where(users.c.version > version))
    erased = connection.scalars(sa.select(erased_users.c.digest).where(erased_users.c.version > version))
    return [*map(keyed_digest(connection), changed), *erased]


def save_users(connection: Connection, changed: Collection[User], version: int) -> None:
    """Stores the last that is said of each user. One who is erased has no row."""
    latest = {user.user_id: user for user in changed}
    rows = [(user_id, version, encode(user)) for user_id, user in latest.items() if not user.removed]
    bulk.replace(connection, users.c.user_id, latest, rows)


def load_erasures(connection: Connection, user_ids: Collection[str]) -> dict[str, float]:
    """When each of these users was last erased, by `user_digest`, as the join has them in memory."""
    return {user_digest(user_id): time for user_id, time in erasure_times(connection, user_ids).items()}


def save_erasures(connection: Connection, times: dict[str, float], version: int) -> None:
    """`times` is by user id. Their cooldowns go too."""
    save_erasure_times(connection, times, version)
    bulk.replace(connection, cooldowns.c.user_id, times, [])


def load_cooldowns(connection: Connection, user_ids: Collection[str]) -> list[Cooldown]:
    return [cooldown_of(*row) for row in bulk.select_among(connection, _cooling.user_id, user_ids, *COOLDOWN)]


def cooldowns_since(connection: Connection, version: int) -> list[Cooldown]:
    rows = connection.execute(sa.select(*COOLDOWN).where(_cooling.version > version))
    return [cooldown_of(*row) for row in rows]


def cooldown_of(user_id: str, item_ids: bytes, until: float, since: float | None, shown: bool) -> Cooldown:
    """From a row of the columns `COOLDOWN`."""
    return Cooldown(user_id, _decode_ids(item_ids), until, since, bool(shown))


def prepare_cooldowns(
    connection: Connection, new: Sequence[Cooldown], links: Sequence[SessionLink] = ()
) -> list[Cooldown]:
    """Makes room for new cooldowns, and gives those to add: with linked sessions' moved to their users."""
    new = list(new)
    if owners := {session_key(link.session_id): link for link in links}:
        taking = sa.delete(cooldowns).where(bulk.among(connection, _cooling.user_id, owners))
        stored = [cooldown_of(*row) for row in connection.execute(taking.returning(*COOLDOWN))]
        new = [
            each._replace(user_id=link.user_id)
            if (link := owners.get(each.user_id)) and (each.since or 0.0) <= link.time
            else each
            for each in stored + new
        ]
    drawn = {each.user_id for each in new if xxh3_64_intdigest(encode(each)) % _TRIM_EVERY == 0}
    for user_id in sorted(drawn - {EVERYONE}):
        _trim_cooldowns(connection, user_id)
    return new


def add_cooldowns(connection: Connection, new: Sequence[Cooldown], version: int) -> None:
    rows = [
        (version, number, each.user_id, each.until, encode(each.item_ids), each.since, each.shown)
        for number, each in enumerate(new)
    ]
    bulk.put(connection, cooldowns, rows)


def _trim_cooldowns(connection: Connection, user_id: str) -> None:
    """Keeps one row for each of the latest items that the visitor clicked, however long their cooldown lasts."""
    key = _cooling.version, _cooling.number
    clicked = sa.select(*key, _cooling.item_ids).where(_cooling.user_id == user_id, _cooling.shown.is_(False))
    kept: set[bytes] = set()
    surplus = []
    for version, number, item in connection.execute(clicked.order_by(_cooling.since.desc(), *key)).all():
        if item in kept or len(kept) == limits.COOLDOWN_ITEMS:
            surplus.append({"at": version, "place": number})
        else:
            kept.add(item)
    if surplus:
        row = _cooling.version == sa.bindparam("at"), _cooling.number == sa.bindparam("place")
        connection.execute(sa.delete(cooldowns).where(*row), surplus)
