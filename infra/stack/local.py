"""Both servers under one folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from infra.stack import programs
from infra.stack.kafka import Kafka
from infra.stack.postgres import Postgres
from schemas.errors import UserError


class Stack:
    """Kafka and Postgres, started and stopped together.

    Tests turn `default_ports` off, so that a worker with no configuration never reaches their servers.
    """

    def __init__(self, folder: Path, default_ports: bool = True) -> None:
        self.folder = folder.resolve()
        self.kafka = Kafka(folder / "kafka", 9092 if default_ports else None)
        self.postgres = Postgres(folder / "postgres", 5432 if default_ports else None)

    def up(self) -> None:
        """Starts what is not running. If that fails or is interrupted, those are stopped again."""
        programs.require()
        with self._locked():
            stopped = [server for server in (self.postgres, self.kafka) if not server.running]
            try:
                self.postgres.start()
                self.kafka.start()
            except BaseException:
                for server in stopped:
                    server.stop()
                raise

    def down(self) -> None:
        if self.kafka.running or self.postgres.running:
            with self._locked():
                self.kafka.stop()
                self.postgres.stop()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = (self.folder / "stack.lock").open("w")
        except OSError as error:
            raise UserError(f"cannot write in {self.folder}: {error.strerror}; give another --dir") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
