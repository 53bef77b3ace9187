"""Topics and tables of its own for a benchmark, on the servers that the environment names."""

import json
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tomli_w

from infra.kafka.publisher import Publisher
from schemas.config.servers import STREAM_OF_TYPE, STREAMS
from streams.admin.init import initialize
from streams.admin.status import read_status
from streams.servers import Servers, connect
from streams.settings import load_config

PATIENCE = 600.0


@contextmanager
def own_servers(tables: dict[str, Any]) -> Iterator[tuple[Servers, Path]]:
    """With the configuration's file. All is deleted afterwards."""
    name = f"benchmark{uuid.uuid4().hex[:10]}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "slateloop.toml"
        path.write_text(tomli_w.dumps(tables | {"kafka": {"prefix": name}, "database": {"schema": name}}))
        config = load_config(path)
        initialize(config)
        with connect(config) as servers:
            try:
                yield servers, path
            finally:
                servers.cluster.delete_topics(servers.topics(*STREAMS))
                with servers.database.write() as connection:
                    connection.execute(sa.schema.DropSchema(name, cascade=True))


def send(publisher: Publisher, events: Iterable[dict[str, Any]]) -> None:
    for event in events:
        publisher.send(STREAM_OF_TYPE[event["type"]], None, json.dumps(event).encode())
    publisher.flush(PATIENCE)


def settled(servers: Servers) -> dict[str, Any]:
    """The status, once all images are embedded and all windows are closed and learned."""
    deadline = time.monotonic() + PATIENCE
    while (status := read_status(servers)[0])["lag"] or status["open_slates"]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the worker did not catch up: {status}")
        time.sleep(0.2)
    return status
