"""Kept copies of models, and the erasure of users from models that no learner will reach."""

import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from itertools import product

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.commits import read_last_commit
from infra.store.database import Database
from infra.store.erasures import erasures_after
from infra.store.flushes import lock_flushed
from infra.store.models import StoredModel, insert_model
from infra.store.rows import keyed_rows
from infra.store.tables import dropped_rows, model_rows, models, recent_checkpoints, recent_rows
from policy.state import row_digest
from schemas.errors import UserError

_PAGE = 5000
_DISCARDED = ""  # the name of a snapshot whose rows are on their way out
_rows = model_rows.c


def snapshots(connection: Connection, name: str | None = None) -> list[StoredModel]:
    """Oldest first."""
    named = models.c.name != _DISCARDED if name is None else models.c.name == name
    query = sa.select(models).where(~models.c.live, named).order_by(models.c.saved_at, models.c.id)
    return [StoredModel(*row) for row in connection.execute(query)]


def copy_model(connection: Connection, source: StoredModel, note: str) -> StoredModel:
    """A snapshot of `source` as of its last flush. It takes no lock, so a learner goes on meanwhile."""
    copy_id = insert_model(connection, replace(source, live=False)).id
    rows = sa.select(
        sa.literal(copy_id, sa.BigInteger), _rows.table_name, _rows.key, _rows.version, _rows.data
    )
    copying = sa.insert(model_rows).from_select(_rows.keys(), rows.where(_rows.model_id == source.id))
    reading = sa.select(models).where(models.c.id == source.id, models.c.name == source.name)
    if connection.dialect.name == "postgresql":
        # One statement sees one checkpoint. In SQLite the whole transaction does.
        reading = reading.add_cte(copying.cte())
    else:
        connection.execute(copying)
    if (found := connection.execute(reading).first()) is None:
        raise UserError(f"model {source.id} of {source.name} was deleted meanwhile; try again")
    copy = replace(StoredModel(*found), id=copy_id, live=False, paused=False, pinned=False, scrubbed=False)
    return overwrite(connection, replace(copy, saved_at=time.time(), note=note))


def overwrite(connection: Connection, stored: StoredModel) -> StoredModel:
    """For a model that the caller has locked, or has yet to commit."""
    connection.execute(sa.update(models).where(models.c.id == stored.id), asdict(stored))
    return stored


def lock_model(connection: Connection, model_id: int) -> StoredModel | None:
    lock_flushed(connection, model_id)
    row = connection.execute(sa.select(models).where(models.c.id == model_id)).first()
    return StoredModel(*row) if row else None


def mark_discarded(connection: Connection, snapshot_ids: Collection[int]) -> None:
    """They count as gone from this commit on, and the next `discard` deletes their rows."""
    chosen = bulk.among(connection, models.c.id, snapshot_ids)
    connection.execute(sa.update(models).where(chosen, ~models.c.live), {"name": _DISCARDED})


def discard(database: Database, snapshot_ids: Collection[int]) -> None:
    """Deletes snapshots, a page of rows at a time, so that nobody waits. It also finishes what a crash left."""
    with database.write() as connection:
        mark_discarded(connection, snapshot_ids)
        doomed = snapshots(connection, _DISCARDED)
    for stored in doomed:
        page = sa.select(_rows.table_name, _rows.key).where(_rows.model_id == stored.id).limit(_PAGE)
        in_page = _rows.model_id == stored.id, sa.tuple_(_rows.table_name, _rows.key).in_(page)
        while True:
            with database.write() as connection:
                lock_model(connection, stored.id)
                if not connection.execute(sa.delete(model_rows).where(*in_page)).rowcount:
                    connection.execute(sa.delete(dropped_rows).where(dropped_rows.c.model_id == stored.id))
                    connection.execute(sa.delete(models).where(models.c.id == stored.id))
                    break


def forget_drops(database: Database, sequences: Mapping[int, int]) -> None:
    """Deletes the records of dropped rows: a live model's up to its entry in `sequences`, and all of a snapshot's.

    They hold the text of withdrawn tags. A decider that has not seen them loads the model afresh.
    """
    drops, latest = dropped_rows.c, recent_checkpoints.c
    with database.read() as connection:
        has_drops = sa.exists().where(drops.model_id == models.c.id)
        holders = connection.execute(sa.select(models.c.id, models.c.live).where(has_drops)).all()
    for model_id, is_live in holders:
        old = (drops.model_id == model_id) & ((drops.version <= sequences.get(model_id, 0)) | (not is_live))
        with database.write() as connection:
            if last := connection.scalar(sa.select(sa.func.max(drops.version)).where(old)):
                # A model without a recent checkpoint counts all of its drops as forgotten already.
                behind = latest.model_id == model_id, latest.pruned < last
                connection.execute(sa.update(recent_checkpoints).where(*behind), {"pruned": last})
                connection.execute(sa.delete(dropped_rows).where(old, drops.version <= last))


def erase_from_inactive(
    connection: Connection, user_ids: Collection[str], configured: Collection[str]
) -> None:
    """Erases users from snapshots, paused models and policies without a learner. Needs the commit lock."""
    if not user_ids:
        return
    unattended = ~bulk.among(connection, models.c.name, configured)
    query = sa.select(models).where(~models.c.live | models.c.paused | unattended).order_by(models.c.id)
    for row in connection.execute(query.with_for_update()).all():
        if stored := lock_model(connection, row.id) if row.live else StoredModel(*row):
            _erase(connection, stored, user_ids)


def erase_pending(connection: Connection, inactive: Collection[StoredModel]) -> list[StoredModel]:
    """Erases from models that are becoming inactive the users whose erasure they have not reached in the log.

    The search is done first. Then it takes the commit lock, so that any later erasure finds these models.
    """
    searched = read_last_commit(connection).sequence
    found = [_erased_keys(connection, stored, stored.sequence) for stored in inactive]
    read_last_commit(connection, lock=True)
    return [
        _erase(connection, stored, keys | _erased_keys(connection, stored, max(searched, stored.sequence)))
        for before, keys in zip(inactive, found, strict=True)
        if (stored := lock_model(connection, before.id))
    ]


def _erased_keys(connection: Connection, stored: StoredModel, sequence: int) -> set[str]:
    """Only digests are kept of erased users, so every key has to be looked at."""
    erased = erasures_after(connection, sequence)
    found: set[str] = set()
    for table, at in product(stored.user_table_names if erased else (), (recent_rows.c, _rows)):
        page = sa.select(at.key).where(at.model_id == stored.id, at.table_name == table)
        page, last = page.order_by(at.key).limit(_PAGE), ""
        while keys := connection.scalars(page.where(at.key > last)).all():
            found.update(key for key in keys if key in erased)
            last = keys[-1]
    return found


def _erase(connection: Connection, stored: StoredModel, user_ids: Collection[str]) -> StoredModel:
    delete = sa.delete(model_rows).returning(_rows.table_name, _rows.key, _rows.data)
    rows = [
        row
        for table in stored.user_table_names
        for row in connection.execute(
            delete.where(keyed_rows(connection.dialect.name, stored.id, table)), {"keys": list(user_ids)}
        )
    ]
    if not rows:
        return stored
    checksum = (int(stored.checksum, 16) - sum(row_digest(*row) for row in rows)) % 2**64
    # A worker with another configuration may be learning it after all. A new generation makes that one reload.
    generation = stored.generation + (stored.live and not stored.paused)
    changed = replace(stored, checksum=f"{checksum:016x}", generation=generation, scrubbed=not stored.live)
    return overwrite(connection, changed)
