"""Stand-ins that need nothing installed, for the demo and quick tests: librdkafka's mock cluster and SQLite.

The mock makes a topic on first use, with 4 partitions, and each partition silently drops all but its
latest 5 MB or so. It has no admin requests, no transactions and no search by time.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer


@dataclass(frozen=True)
class Addresses:
    """Where a broker and a database are."""

    kafka: str
    database_url: str


@contextmanager
def embedded_servers() -> Iterator[Addresses]:
    """Other processes can use both. They and their data go when the block ends."""
    # The cluster lives in this client's threads, for as long as the client does.
    with (
        Producer({"test.mock.num.brokers": 1, "log_level": 3}) as host,
        tempfile.TemporaryDirectory(prefix="slateloop-") as folder,
    ):
        (broker,) = host.list_topics(timeout=30).brokers.values()
        yield Addresses(f"{broker.host}:{broker.port}", f"sqlite:///{Path(folder, 'slateloop.db')}")
