"""Lets the catalogue go first: before a decider's first requests, and before a platform's own decisions get vectors."""

import time

from infra.kafka.cluster import Partition
from infra.store.offsets import Progress, read_progress
from streams.servers import INPUTS, Servers

_WAIT = 2.0
# Featurize is not waited for once it has stood still for this long.
_STALLED_AFTER = 20.0


class CatalogBarrier:
    """Waits until featurize has stored the items and users that were sent so far."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._ends: dict[Partition, int] | None = None
        self._read: dict[Partition, int] | None = None
        self._moved_at = 0.0

    def is_stored(self, within: float = _WAIT) -> bool:
        """Waits up to `within` seconds. After False, the next call goes on waiting for the same records."""
        servers, deadline = self._servers, time.monotonic() + within
        ends = self._ends = self._ends or servers.cluster.end_offsets(
            servers.partitions(*INPUTS["featurize"])
        )
        while True:
            with servers.database.read() as connection:
                progress = read_progress(connection, "featurize")
            read, now = {at: progress.get(at, Progress(0)).next_offset for at in ends}, time.monotonic()
            if read != self._read:
                self._read, self._moved_at = read, now
            if all(read[at] >= end for at, end in ends.items()):
                self._ends = self._read = None
                return True
            if now > self._moved_at + _STALLED_AFTER:
                return True
            if now > deadline:
                return False
            time.sleep(0.02)
