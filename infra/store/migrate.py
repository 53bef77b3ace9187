"""Brings the database to this release's format, and refuses one that is at another."""

import logging
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from infra.store.database import Database
from infra.store.tables import metadata
from schemas.errors import UserError

logger = logging.getLogger(__name__)

_ENCODINGS = ("UTF8", "SQL_ASCII")  # the latter stores any bytes
_SCRIPTS = Path(__file__).with_name("migrations")
_VERSION = sa.table("slateloop_version", sa.column("version_num", sa.Text))
_MIGRATION_LOCK = 0x736C617465  # any number that other programs are unlikely to choose


@cache
def revisions() -> list[str]:
    """The formats that this release knows, newest first. A script's name begins with its revision."""
    return sorted((script.name[:4] for script in _SCRIPTS.glob("versions/[0-9]*.py")), reverse=True)


def migrate(database: Database) -> None:
    """Safe to repeat, and to run from several processes at once."""
    with database.write() as connection:
        if database.is_postgres:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            # Asking first spares a role that owns its schema the right to create one.
            if database.schema and not sa.inspect(connection).has_schema(database.schema):
                connection.execute(sa.schema.CreateSchema(database.schema))
        revision = _revision(database, connection)
        if database.is_postgres:
            _check_encoding(database, connection, is_new=revision is None)
        if revision is None and (taken := metadata.tables.keys() & sa.inspect(connection).get_table_names()):
            raise UserError(
                f"the database at {database} has another program's table {min(taken)}; "
                "set database.schema to a schema for Slateloop alone"
            )
        if revision != revisions()[0]:
            _upgrade(connection)


def require_current(database: Database) -> None:
    with database.read() as connection:
        revision = _revision(database, connection)
    if revision != revisions()[0]:
        state = "is not set up" if revision is None else f"has the older format {revision}"
        raise UserError(f"the database at {database} {state}; run `slateloop init`")


def _check_encoding(database: Database, connection: Connection, *, is_new: bool) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in _ENCODINGS:
        fault = f"the database at {database} is encoded as {encoding}, which cannot hold every id or tag"
        if is_new:
            raise UserError(f"{fault}; create one with ENCODING 'UTF8'")
        logger.warning("%s; move it to one with ENCODING 'UTF8'", fault)


def _upgrade(connection: Connection) -> None:
    # Alembic is slow to import, and most commands only check the format.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")


def _revision(database: Database, connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION.c.version_num))
    if revision is not None and revision not in revisions():
        raise UserError(
            f"the database at {database} has format {revision}, newer than this release's "
            f"{revisions()[0]}; upgrade Slateloop"
        )
    return revision
