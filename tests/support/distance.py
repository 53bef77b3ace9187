"""Puts Kafka and Postgres some milliseconds away, as they are in a cloud.

`SLATELOOP_TEST_ROUND_TRIP_MS=20 pytest …` runs any test of real servers so.
"""

import asyncio
import os
import struct
import threading
from contextlib import contextmanager, suppress

from sqlalchemy import make_url

from infra.stack.embedded import Addresses
from infra.stack.ports import HOST, free_port

ROUND_TRIP = float(os.environ.get("SLATELOOP_TEST_ROUND_TRIP_MS", "0")) / 1000
CLOUD = 0.020


class Network:
    """Relays connections to one broker and one database. `round_trip`, in seconds, may be changed at any time."""

    def __init__(self, round_trip):
        self.round_trip = round_trip
        self.addresses = None
        self._listening = threading.Event()

    async def relay(self, servers):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        url, (host, _, port) = make_url(servers.database_url), servers.kafka.rpartition(":")
        to_kafka, to_postgres = free_port(), free_port()
        # A broker tells its clients where to come back: a host, and right after it a port.
        redirect = [host.encode() + struct.pack(">i", each) for each in (int(port), to_kafka)]

        async def response(reader):
            size = await reader.readexactly(4)
            return size + (await reader.readexactly(int.from_bytes(size))).replace(*redirect)

        async with (
            await self._listen(to_kafka, (host, int(port)), response),
            await self._listen(to_postgres, (url.host, url.port or 5432), _chunk),
        ):
            self.addresses = Addresses(
                f"{HOST}:{to_kafka}", url.set(host=HOST, port=to_postgres).render_as_string(False)
            )
            self._listening.set()
            await self._stopping.wait()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    async def _listen(self, port, server, read_answer):
        async def connected(from_client, to_client):
            try:
                with suppress(OSError, asyncio.CancelledError):
                    from_server, to_server = await asyncio.open_connection(*server)
                    await asyncio.gather(
                        self._carry(from_client, _chunk, to_server),
                        self._carry(from_server, read_answer, to_client),
                    )
            finally:
                to_client.close()

        return await asyncio.start_server(connected, HOST, port)

    async def _carry(self, reader, read, writer):
        """Each piece is late by half a round trip, and holds up no other."""
        due = 0.0

        def write(data):
            if not writer.is_closing():
                writer.write(data)

        try:
            with suppress(OSError, EOFError):
                while data := await read(reader):
                    # Timers that are due at the same moment run in any order.
                    due = max(due + 1e-6, self._loop.time() + self.round_trip / 2)
                    self._loop.call_at(due, write, data)
                    await writer.drain()
            await asyncio.sleep(due + 1e-3 - self._loop.time())
        finally:
            writer.close()


def _chunk(reader):
    return reader.read(2**18)


@contextmanager
def distant(servers, round_trip=CLOUD):
    """Gives a `Network` whose `addresses` lead to `servers`."""
    network = Network(round_trip)
    thread = threading.Thread(target=asyncio.run, args=[network.relay(servers)], name="network", daemon=True)
    thread.start()
    assert network._listening.wait(60), "the relay did not start"
    try:
        yield network
    finally:
        network._loop.call_soon_threadsafe(network._stopping.set)
        thread.join()
