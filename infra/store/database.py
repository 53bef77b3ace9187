"""Connections and transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy import Connection, exc

from schemas.config.servers import DatabaseConfig
from schemas.errors import UserError

# A worker that stalls inside a transaction loses it after this long, and with it the locks that others wait for.
_STALL_SECONDS = 15
_OUTAGES = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
)


class DatabaseDown(UserError):
    """The database cannot serve just now. Workers wait for it, and commands give up."""


class Database:
    def __init__(self, config: DatabaseConfig) -> None:
        self.url, self.schema = _url(config), config.schema_name
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self.connections_made = 0
        if self.is_postgres:
            arguments = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
            self.engine = sa.create_engine(
                self.url, connect_args=arguments, hide_parameters=True, pool_size=8, pool_use_lifo=True
            )
        else:
            self.engine = sa.create_engine(
                self.url, connect_args={"timeout": 60, "isolation_level": None}, hide_parameters=True
            )
        sa.event.listen(self.engine, "connect", self._prepare)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string().replace("+psycopg", "")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """No transaction: each statement sees what is committed when it runs."""
        with self._connect() as connection:
            yield (
                connection.execution_options(isolation_level="AUTOCOMMIT") if self.is_postgres else connection
            )

    @contextmanager
    def write(self, *, repeatable: bool = False) -> Iterator[Connection]:
        """One transaction. When `repeatable`, all its statements see one moment."""
        with self._connect() as connection:
            if self.is_postgres and repeatable:
                connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                if not self.is_postgres:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, psycopg.Error) as error:
            cause = error.orig if isinstance(error, exc.DBAPIError) else error
            reason = str(cause).strip().partition("\n")[0]
            if isinstance(cause, _OUTAGES):
                self.engine.dispose()
                raise DatabaseDown(
                    f"cannot use the database at {self} ({reason}); "
                    "start it with `slateloop stack up`, or set SLATELOOP_DATABASE_URL"
                ) from None
            raise UserError(f"the database at {self} refused: {reason}") from error

    def _prepare(self, connection: Any, _: object) -> None:
        self.connections_made += 1
        if not self.is_postgres:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            return
        connection.execute(f"SET idle_in_transaction_session_timeout = '{_STALL_SECONDS}s'")
        # Every query here goes by an index. These tables fill faster than their statistics are refreshed,
        # and a plan made for an empty table would scan a full one.
        connection.execute("SET enable_seqscan = off")
        connection.execute("SET jit = off")
        if self.schema:
            connection.execute(f'SET search_path = "{self.schema}"')
        connection.commit()


def _url(config: DatabaseConfig) -> sa.URL:
    try:
        url = sa.make_url(config.url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = None
    # A password with a bare @ in it spills into the host, from where an error message would show it.
    if (
        url is None
        or "@" in (url.host or "")
        or url.get_backend_name() not in ("postgres", "postgresql", "sqlite")
    ):
        raise UserError(
            "the database URL must look like postgresql://user:password@host:5432/name, "
            "with special characters in the password percent-encoded"
        )
    return url if url.get_backend_name() == "sqlite" else url.set(drivername="postgresql+psycopg")
