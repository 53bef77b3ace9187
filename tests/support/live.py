"""A running Slateloop for tests: workers as processes, and a platform's side of its topics."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from infra.kafka.publisher import Publisher
from infra.kafka.scan import scan
from schemas.config.servers import STREAM_OF_TYPE
from streams.admin.init import initialize
from streams.admin.status import read_status
from streams.servers import connect
from streams.settings import check_config
from tests.support.servers import write_config
from tests.support.waiting import wait_until

COMMAND = [sys.executable, "-m", "streams.cli.main"]


def merged(*layers):
    tables = {}
    for layer in layers:
        for name, table in layer.items():
            tables[name] = tables.get(name, {}) | table
    return tables


class Live(ExitStack):
    """`with Live(folder, tables, more_tables) as live:` has run `init`, and ends its workers on leaving."""

    def __init__(self, folder, *layers):
        super().__init__()
        self.folder = folder
        self.workers = []
        self.configure({"worker": {"session_timeout": "6s"}}, *layers)
        initialize(self.config)
        self.servers = self.enter_context(connect(self.config))
        self.publisher = Publisher(self.config.kafka)

    def configure(self, *layers):
        self.tables = merged(*layers)
        self.config = check_config(self.tables)
        self.config_file = self.folder / "slateloop.toml"
        write_config(self.config_file, self.tables)

    def run(self, *arguments, **options):
        command = [*COMMAND, *map(str, arguments), "--config", str(self.config_file)]
        return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False, **options)

    def start_worker(self, *arguments, command=COMMAND, **options):
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("w") as file:
            worker = subprocess.Popen(
                [*command, "worker", "--config", str(self.config_file), *arguments], stderr=file, **options
            )
        worker.log = log
        self.workers.append(worker)
        self.callback(self._end, worker)
        return worker

    def wait_ready(self, worker):
        wait_until(
            lambda: "is ready" in worker.log.read_text() or worker.poll() is not None, "the worker to start"
        )
        assert worker.poll() is None, worker.log.read_text()
        return worker

    def stop_worker(self, worker):
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0, worker.log.read_text()

    def send(self, *events, key=lambda event: None):
        for event in events:
            self.publisher.send(STREAM_OF_TYPE[event["type"]], key(event), json.dumps(event).encode())
        self.publisher.flush(60)

    def send_bytes(self, stream, value, key=None):
        self.publisher.send(stream, key, value)
        self.publisher.flush(60)

    def records(self, stream):
        partitions, cluster = self.servers.partitions(stream), self.servers.cluster
        firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)
        return list(scan(self.config.kafka, {at: (firsts[at], ends[at]) for at in partitions}))

    def read(self, stream):
        return [json.loads(record.value) for record in self.records(stream)]

    def status(self):
        return read_status(self.servers)[0]

    def wait_for(self, condition, what, timeout=90):
        """The first status that meets `condition`. It fails early when no worker is left."""

        def met():
            # Not an assertion, which `wait_until` would take for "not yet".
            if self.workers and all(each.poll() is not None for each in self.workers):
                pytest.fail(f"every worker exited before {what}:\n{self.workers[-1].log.read_text()[-3000:]}")
            status = self.status()
            return status if condition(status) else None

        return wait_until(met, what, timeout)

    def caught_up(self):
        return self.wait_for(lambda status: status["lag"] == 0, "the lag to go")

    def settled(self, timeout=90):
        return self.wait_for(
            lambda status: status["lag"] == status["open_slates"] == 0, "all windows to close", timeout
        )

    def _end(self, worker):
        worker.kill()
        worker.wait()
        print(f"--- {worker.log.name}\n{worker.log.read_text()}")
