"""The server's one decider, on a thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from streams.features.binding import bind_feature_sets
from streams.live.follower import Follower
from streams.live.generations import register_models
from streams.live.servers import Servers
from streams.monitoring.latency import Latencies

T = TypeVar("T")

_REFRESH_EVERY = 0.1


class SharedDecider:
    def __init__(self, servers: Servers) -> None:
        feature_sets = bind_feature_sets(servers.config, servers.database)
        register_models(servers, feature_sets, adopt_parameters=False)
        self.follower = Follower(servers.config, servers.database, feature_sets, shadows=True)
        self.latencies = Latencies(servers.config.policies)
        self._thread = ThreadPoolExecutor(1, "decider")

    async def run(self, call: Callable[[Follower], T]) -> T:
        """Calls take turns. One that is cancelled before its turn never runs."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, self.follower)

    async def keep_fresh(self) -> None:
        while True:
            await self.run(Follower.refresh)
            await asyncio.sleep(_REFRESH_EVERY)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self.follower.close()
