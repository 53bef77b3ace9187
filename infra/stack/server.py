"""A server process that outlives the command that started it, and is found again by its folder."""

import json
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import psutil

from infra.stack.ports import free_port
from infra.stack.programs import cause
from schemas.errors import UserError

START_SECONDS = 180
STOP_SECONDS = 60


class Server(ABC):
    """A server process that outlives its starter, with its data, ports and log in one folder."""

    name: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]

    def __init__(self, folder: Path, wanted_ports: Mapping[str, int | None]) -> None:
        self.folder = folder.resolve()
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        # It stands in the server's command line. A process without it is never signalled, whatever
        # the pid file says: after a reboot that number is someone else's.
        self._mark = f"slateloop.stack={self.folder}"
        self._wanted_ports = wanted_ports
        self._child: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _launch(self) -> None:
        """Makes the data folder if there is none, and calls `_spawn`."""

    @abstractmethod
    def _ready(self) -> bool: ...

    @property
    def running(self) -> bool:
        return self._process() is not None

    @property
    def ports(self) -> dict[str, int]:
        """Those of the latest start. The next one keeps them unless they have been taken."""
        try:
            return dict(json.loads((self.folder / "ports.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def start(self) -> None:
        """Returns once the server takes clients."""
        if not self.running:
            self.folder.mkdir(parents=True, exist_ok=True)
            last = self.ports
            ports = {name: free_port(last.get(name), port) for name, port in self._wanted_ports.items()}
            (self.folder / "ports.json").write_text(json.dumps(ports))
            self._launch()
        deadline = time.monotonic() + START_SECONDS
        while not self._ready():
            if not (self.running or (self._child and self._child.poll() is None)):
                reason = cause(self.log.read_text(errors="replace"))
                raise UserError(f"{self.name} did not start; see {self.log}: {reason}")
            if time.monotonic() > deadline:
                raise UserError(f"{self.name} is not ready after {START_SECONDS} s; see {self.log}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Shuts down cleanly, and kills a server that won't."""
        if process := self._process():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(self.stop_signal)
            self._await_exit([process])
        self.kill()

    def kill(self) -> None:
        """As a crash would: nothing is flushed, and no client is told."""
        if process := self._process():
            family = [process]
            with suppress(psutil.NoSuchProcess):
                # Suspended, it can't replace the children as they die.
                process.suspend()
                family += process.children(recursive=True)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            self._await_exit(family)
        (self.folder / "pid").unlink(missing_ok=True)

    def _spawn(self, command: Sequence[str | Path], **options: Any) -> None:
        with self.log.open("wb") as log:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
        (self.folder / "pid").write_text(str(self._child.pid))

    def _process(self) -> psutil.Process | None:
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((self.folder / "pid").read_text()))
            if any(argument.endswith(self._mark) for argument in process.cmdline()):
                return process
        return None

    def _await_exit(self, processes: Sequence[psutil.Process]) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while not all(map(_exited, processes)) and time.monotonic() < deadline:
            time.sleep(0.02)
        if self._child:
            self._child.poll()


def _exited(process: psutil.Process) -> bool:
    # Another parent may never collect it. Its ports are open until its last thread has gone.
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
