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
_PRODUCE = bytes(2)  # the API key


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

        async def request(reader):
            frame = await _frame(reader)
            # A write also waits for replicas, which are as far away.
            return frame, 1.5 if frame[4:6] == _PRODUCE else 0.5

        async def response(reader):
            return (await _frame(reader)).replace(*redirect), 0.5

        async with (
            await self._listen(to_kafka, (host, int(port)), request, response),
            await self._listen(to_postgres, (url.host, url.port or 5432), _chunk, _chunk),
        ):
            self.addresses = Addresses(
                f"{HOST}:{to_kafka}", url.set(host=HOST, port=to_postgres).render_as_string(False)
            )
            self._listening.set()
            await self._stopping.wait()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    async def _listen(self, port, server, read_question, read_answer):
        async def connected(from_client, to_client):
            try:
                with suppress(OSError, asyncio.CancelledError):
                    from_server, to_server = await asyncio.open_connection(*server)
                    await asyncio.gather(
                        self._carry(from_client, read_question, to_server),
                        self._carry(from_server, read_answer, to_client),
                    )
            finally:
                to_client.close()

        return await asyncio.start_server(connected, HOST, port)

    async def _carry(self, reader, read, writer):
        """`read` gives a piece, and the round trips by which it is late. Pieces travel side by side, in order."""
        due = 0.0

        def write(data):
            if not writer.is_closing():
                writer.write(data)

        try:
            with suppress(OSError, EOFError):
                while True:
                    data, trips = await read(reader)
                    # Timers that are due at the same moment run in any order.
                    due = max(due + 1e-6, self._loop.time() + trips * self.round_trip)
                    self._loop.call_at(due, write, data)
                    await writer.drain()
            await asyncio.sleep(due + 1e-3 - self._loop.time())
        finally:
            writer.close()


async def _chunk(reader):
    if not (data := await reader.read(2**18)):
        raise EOFError
    return data, 0.5


async def _frame(reader):
    size = await reader.readexactly(4)
    return size + await reader.readexactly(int.from_bytes(size))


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
