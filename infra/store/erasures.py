"""Erased users, of whom only a keyed digest and a time are kept."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from hashlib import blake2b
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.tables import erased_users, erasure_key
from schemas.joining import user_digest

Digest = Callable[[str], str]
_erased = erased_users.c


def keyed_digest(connection: Connection) -> Digest:
    """What stands for a user's id in this installation, where it must outlive their erasure.

    It is a digest of `user_digest`, which 0.1.0 stored, so that the migration could key those rows without the ids.
    """
    if "erasure_key" not in connection.info:
        connection.info["erasure_key"] = connection.execute(sa.select(erasure_key.c.secret)).scalar_one()
    keyed = blake2b(key=connection.info["erasure_key"], digest_size=16)

    def digest(user_id: str) -> str:
        state = keyed.copy()
        state.update(user_digest(user_id).encode())
        return state.hexdigest()

    return digest


class Erasures:
    """The times of some erasures, which can be asked for by user id."""

    def __init__(self, times: Mapping[str, float], digest: Digest) -> None:
        self._times, self._digest = times, digest

    def __len__(self) -> int:
        return len(self._times)

    def __contains__(self, user_id: object) -> bool:
        return isinstance(user_id, str) and self._digest(user_id) in self._times

    def reach(self, user_id: str | None, moment: float) -> bool:
        """Whether the user was erased after `moment`."""
        erased_at = self._times.get(self._digest(user_id)) if user_id and self._times else None
        return erased_at is not None and moment < erased_at


def erasures_after(connection: Connection, sequence: int, or_from: float | None = None) -> Erasures:
    """Those that the log has after `sequence`, and those dated `or_from` or later."""
    wanted = _erased.version > sequence
    if or_from is not None:
        wanted |= _erased.time >= or_from
    rows = connection.execute(sa.select(_erased.digest, _erased.time).where(wanted))
    return Erasures({row.digest: row.time for row in rows}, keyed_digest(connection))


def erasure_times(connection: Connection, user_ids: Iterable[str]) -> dict[str, float]:
    """When each of these users was last erased, in event time."""
    return _by_user(connection, user_ids, _erased.time)


def save_erasure_times(connection: Connection, times: Mapping[str, float], version: int) -> None:
    digest, now = keyed_digest(connection), time.time()
    rows = [(digest(user_id), version, erased_at, now) for user_id, erased_at in times.items()]
    bulk.replace(connection, _erased.digest, [row[0] for row in rows], rows)


def last_erasure(connection: Connection) -> int:
    """Its sequence, or 0."""
    return connection.scalar(sa.select(sa.func.max(_erased.version))) or 0


class Pending(NamedTuple):
    """The erasures of which the topics may still hold something."""

    users: int
    sequence: int  # of the latest
    since: float  # the wall time of the latest


def pending_erasures(connection: Connection) -> Pending:
    query = sa.select(sa.func.count(), sa.func.max(_erased.version), sa.func.max(_erased.pending_since))
    users, sequence, since = connection.execute(query.where(_erased.pending_since.is_not(None))).one()
    return Pending(users, sequence or 0, since or 0.0)


def pending_among(connection: Connection, user_ids: Iterable[str]) -> dict[str, float]:
    """The wall times of these users' erasures that are not yet complete."""
    return _by_user(connection, user_ids, _erased.pending_since)


def postpone(connection: Connection, user_id: str, since: float) -> None:
    """Notes that a topic got a record of this erased user as late as `since`."""
    theirs = _erased.digest == keyed_digest(connection)(user_id), _erased.pending_since < since
    connection.execute(sa.update(erased_users).where(*theirs), {"pending_since": since})


def pending_before(connection: Connection, sequence: int, moment: float) -> list[str]:
    """The digests of the pending erasures that are no later than either."""
    query = sa.select(_erased.digest).where(_erased.pending_since <= moment, _erased.version <= sequence)
    return list(connection.scalars(query))


def complete(connection: Connection, digests: Collection[str], moment: float) -> None:
    """Unless a user was erased again after `moment`."""
    done = bulk.among(connection, _erased.digest, digests), _erased.pending_since <= moment
    connection.execute(sa.update(erased_users).where(*done), {"pending_since": None})


def forget_complete(connection: Connection, before: float) -> int:
    """Deletes the digests of the complete erasures that are dated before then, and says how many."""
    old = _erased.pending_since.is_(None), _erased.time < before
    return connection.execute(sa.delete(erased_users).where(*old)).rowcount


def _by_user(connection: Connection, user_ids: Iterable[str], column: sa.Column[float]) -> dict[str, float]:
    digest = keyed_digest(connection)
    ids = {digest(user_id): user_id for user_id in user_ids}
    rows = bulk.select_among(connection, _erased.digest, ids, _erased.digest, column)
    return {ids[found]: value for found, value in rows if value is not None}
