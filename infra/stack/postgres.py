"""The installed Postgres, on a data folder of its own."""

import os
import pwd
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from infra.stack import programs
from infra.stack.ports import HOST
from infra.stack.server import Server


class Postgres(Server):
    """A Postgres server with one database, run from the machine's own programs."""

    name = "Postgres"
    # The "fast" shutdown, which does not wait for clients to leave.
    stop_signal = signal.SIGINT

    def __init__(
        self, folder: Path, port: int | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(folder, {"clients": port})
        self._settings = {"listen_addresses": HOST, "unix_socket_directories": "", **(settings or {})}

    @property
    def url(self) -> str:
        return self._url("slateloop")

    def start(self) -> None:
        super().start()
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = 'slateloop'").rowcount:
                connection.execute("CREATE DATABASE slateloop")

    def _url(self, database: str) -> str:
        return f"postgresql://slateloop@{HOST}:{self.ports['clients']}/{database}"

    def _launch(self) -> None:
        binaries = programs.postgres_folder()
        self.data.mkdir(mode=0o700, exist_ok=True)
        with _unprivileged(self.data) as (data, options):
            if not (self.data / "PG_VERSION").exists():
                cluster = ["--username=slateloop", "--auth=trust", "--encoding=UTF8", "--no-locale"]
                programs.run([binaries / "initdb", "-D", data, "--no-sync", *cluster], **options)
            settings = self._settings | {"port": str(self.ports["clients"])}
            flags = [f"--{key}={value}" for key, value in settings.items()]
            self._spawn([binaries / "postgres", "-D", data, *flags, "-c", self._mark], **options)

    def _ready(self) -> bool:
        return b"ready to accept connections" in self.log.read_bytes()


@contextmanager
def _unprivileged(data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path by which Postgres reaches `data`, and the options to start it with. It refuses to be root."""
    if os.geteuid() != 0:
        yield str(data), {}
        return
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    os.chown(data, account.pw_uid, account.pw_gid)
    # The folders above may be closed to that account, as /root is. It is handed this one open,
    # so that their permissions can stay as they are.
    descriptor = os.open(data, os.O_RDONLY)
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    try:
        yield f"/proc/self/fd/{descriptor}", {"pass_fds": [descriptor], "cwd": "/", **identity}
    finally:
        os.close(descriptor)
