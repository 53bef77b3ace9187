"""The server's one decider, on a thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from streams.features.binding import bind_feature_sets
from streams.models.generations import register_models
from streams.servers import Servers
from streams.serving.latency import Latencies
from streams.serving.replica import ServingReplica

T = TypeVar("T")

_REFRESH_EVERY = 0.1


class SharedDecider:
    def __init__(self, servers: Servers) -> None:
        feature_sets = bind_feature_sets(servers.config, servers.database)
        register_models(servers, feature_sets, adopt_parameters=False)
        self.replica = ServingReplica(servers.config, servers.database, feature_sets, shadows=True)
        self.latencies = Latencies(servers.config.policies)
        self._thread = ThreadPoolExecutor(1, "decider")

    async def run(self, call: Callable[[ServingReplica], T]) -> T:
        """Calls take turns. One that is cancelled before its turn never runs."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, self.replica)

    async def keep_fresh(self) -> None:
        while True:
            await self.run(ServingReplica.refresh)
            await asyncio.sleep(_REFRESH_EVERY)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self.replica.close()
