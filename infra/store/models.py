"""Models as rows: checkpoints, and the changes that deciders follow."""

import json
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store import bulk
from infra.store.erasures import keyed_digest
from infra.store.flushes import lock_flushed
from infra.store.rows import DROPPED, TableScan, current_rows, is_current, put_recent
from infra.store.tables import dropped_rows, model_rows, models, recent_checkpoints, recent_rows
from policy.model import Model, ModelSpec
from policy.state import Row, Table

_PAGE = 5000
_rows, _recent, _latest = model_rows.c, recent_rows.c, recent_checkpoints.c


@dataclass(frozen=True)
class StoredModel:
    """A row of the table `models`."""

    id: int
    name: str
    live: bool
    generation: int
    spec: str
    sequence: int = 0
    next_offset: int = 0
    impressions: int = 0
    reward: float = 0.0
    checksum: str = "0" * 16
    paused: bool = False
    saved_at: float = 0.0
    event_time: float = 0.0
    pruned: int = 0
    note: str = ""
    user_tables: str = "[]"
    pinned: bool = False
    scrubbed: bool = False

    @classmethod
    def blank(cls, name: str, model: Model) -> "StoredModel":
        """The row of a live model like `model` that has yet to learn."""
        tables = _user_tables(model)
        return cls(0, name, True, 1, model.spec.model_dump_json(), saved_at=time.time(), user_tables=tables)

    @property
    def user_table_names(self) -> list[str]:
        return list(json.loads(self.user_tables))

    @property
    def model_spec(self) -> ModelSpec:
        return ModelSpec.model_validate_json(self.spec)

    @property
    def position(self) -> tuple[int, int, int, int]:
        """What a checkpoint compares and sets."""
        return self.id, self.generation, self.sequence, self.next_offset

    def after(self, model: Model, sequence: int, next_offset: int) -> "StoredModel":
        """This row as it is to be once `model`, just checkpointed, is saved."""
        return replace(
            self,
            sequence=sequence,
            next_offset=next_offset,
            impressions=model.impressions,
            reward=model.reward,
            checksum=model.checksum,
            saved_at=time.time(),
            event_time=model.state.now or self.event_time,
            user_tables=_user_tables(model),  # a model that an earlier release stored may have gained some
        )


def _user_tables(model: Model) -> str:
    return json.dumps([table.name for table in model.state.of("user")])


_FLUSHED = sa.select(models).where(models.c.live)
_LIVE = _FLUSHED.with_only_columns(
    *(sa.func.coalesce(_latest[each.name], each) if each.name in _latest else each for each in models.c)
).outerjoin_from(models, recent_checkpoints, _latest.model_id == models.c.id)
_SHARE_LOCK = (
    sa.select(models.c.id).where(models.c.id == sa.bindparam("id")).with_for_update(read=True, key_share=True)
)


def live_models(connection: Connection, *, lock: bool = False) -> dict[str, StoredModel]:
    """As of their latest checkpoints. With `lock` they are flushed too, and the caller may change them."""
    if lock:
        for row in connection.execute(_FLUSHED.order_by(models.c.id).with_for_update()).all():
            lock_flushed(connection, row.id)
    return {row.name: StoredModel(*row) for row in connection.execute(_LIVE)}


def flushed_models(connection: Connection) -> dict[str, StoredModel]:
    """The live models as a crash of Postgres would leave them. The log must keep all that follows."""
    return {row.name: StoredModel(*row) for row in connection.execute(_FLUSHED)}


def insert_model(connection: Connection, stored: StoredModel) -> StoredModel:
    """Stores it under a new id."""
    values = {column: value for column, value in asdict(stored).items() if column != "id"}
    return replace(
        stored, id=connection.execute(sa.insert(models).returning(models.c.id), values).scalar_one()
    )


def update_model(connection: Connection, before: StoredModel, after: StoredModel) -> bool:
    """Begins a checkpoint, by compare-and-set. False when someone else has moved the model on, or paused it."""
    assert (after.id, after.generation) == (before.id, before.generation)
    connection.execute(_SHARE_LOCK, {"id": before.id})
    found = live_models(connection).get(before.name)
    if not found or (found.position, found.paused) != (before.position, before.paused):
        return False
    # Another learner may have passed that check too, so this compares again. `forget_drops` moves `pruned` on.
    values = {
        each.name: getattr(after, each.name) for each in _latest if each.name not in ("model_id", "pruned")
    }
    advancing = (
        bulk.upsert(connection, recent_checkpoints)
        .values(model_id=before.id, pruned=found.pruned, **values)
        .on_conflict_do_update(
            index_elements=[_latest.model_id],
            set_=values,
            where=(_latest.sequence == before.sequence) & (_latest.next_offset == before.next_offset),
        )
    )
    return connection.execute(advancing.returning(_latest.model_id)).first() is not None


def save_rows(connection: Connection, stored: StoredModel, rows: Iterable[Row]) -> int:
    """Writes a checkpoint's rows. Returns how many of them had not changed since the last flush."""
    user_tables, user_digest, rows = stored.user_table_names, keyed_digest(connection), list(rows)
    dropped = [
        (stored.id, stored.sequence, table, user_digest(key) if table in user_tables else key)
        for table, key, data in rows
        if data is None
    ]
    bulk.append(connection, dropped_rows, dropped)
    return put_recent(connection, stored.id, stored.sequence, rows)


def add_rows(connection: Connection, stored: StoredModel, rows: Iterator[Row]) -> None:
    """Fills a new model, a page at a time."""
    while page := [
        (stored.id, table, key, stored.sequence, data) for table, key, data in islice(rows, _PAGE)
    ]:
        bulk.append(connection, model_rows, page)


def count_rows(connection: Connection, model_id: int, table: str) -> int:
    """As of the last flush."""
    query = sa.select(sa.func.count()).where(_rows.model_id == model_id, _rows.table_name == table)
    return connection.execute(query).scalar_one()


def count_recent_rows(connection: Connection, model_id: int) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_recent.model_id == model_id)).scalar_one()


def load_table(connection: Connection, model_id: int, table: Table) -> None:
    """Fills an empty table."""
    for page in TableScan(model_id, table.name).pages(connection):
        table.load_missing(page)


def load_model(connection: Connection, stored: StoredModel) -> Model:
    """All of it. For a live model, read `stored` and call this in one repeatable transaction."""
    model = Model(stored.model_spec)
    for name, table in model.state.tables.items():
        table.reserve(count_rows(connection, stored.id, name) * 5 // 4)
        load_table(connection, stored.id, table)
    model.state.digest = sum(table.stored_digest() for table in model.state.tables.values()) % 2**64
    return model


def rows_of_keys(
    connection: Connection, model_id: int, table: str, keys: Collection[str]
) -> dict[str, bytes]:
    query = sa.select(current_rows(connection.dialect.name, model_id, table))
    return {key: data for key, data in bulk.fetch(connection, query, {"keys": list(keys)}) if data}


def changes_since(connection: Connection, model_id: int, version: int, tables: Collection[str]) -> list[Row]:
    """Dropped and then written rows, in one statement so that they are of one checkpoint.

    Rows outside `tables` come without their data.
    """

    def written(rows: sa.Table, condition: sa.ColumnElement[bool]) -> Any:
        at = rows.c
        data = sa.case((bulk.among(connection, at.table_name, tables), at.data), else_=sa.literal(b""))
        chosen = at.model_id == model_id, at.version > version, condition
        return sa.select(sa.literal(1), at.table_name, at.key, data).where(*chosen)

    at = dropped_rows.c
    dropped = sa.select(sa.literal(0), at.table_name, at.key, sa.cast(sa.null(), sa.LargeBinary))
    query: sa.Executable = sa.union_all(
        dropped.where(at.model_id == model_id, at.version > version),
        written(recent_rows, _recent.data != DROPPED),
        written(model_rows, is_current()),
    )
    return [Row(*row[1:]) for row in sorted(bulk.fetch(connection, query), key=lambda row: row[0])]
