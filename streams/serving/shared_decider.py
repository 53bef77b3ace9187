"""The web server's decision service, on a thread of its own."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from schemas.events import Request
from streams.features.binding import bind_feature_sets
from streams.models.generations import register_models
from streams.servers import Servers
from streams.serving.replica import ServingReplica
from streams.serving.service import DecisionService
from streams.stages.decide import Answer

T = TypeVar("T")

_REFRESH_EVERY = 0.05
_DECIDED_TOGETHER = 64


class SharedDecider:
    """Lets many handlers use one `DecisionService`. A call that is cancelled before its turn never runs."""

    def __init__(self, servers: Servers) -> None:
        config, feature_sets = servers.config, bind_feature_sets(servers.config, servers.database)
        register_models(servers, feature_sets, adopt_parameters=False)
        self._service = DecisionService(
            servers, feature_sets, shadows=True, patience=config.serve.timeout / 4
        )
        self.replica, self.latencies = self._service.replica, self._service.latencies
        self._thread = ThreadPoolExecutor(1, "decider")
        self._waiting: deque[tuple[Request, Future[Answer]]] = deque()

    async def decide(self, request: Request) -> Answer:
        """Requests that wait together are loaded by one query, and decided as a batch."""
        answer: Future[Answer] = Future()
        self._waiting.append((request, answer))
        self._thread.submit(self._decide_waiting)
        return await asyncio.wrap_future(answer)

    async def run(self, call: Callable[[ServingReplica], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, self.replica)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._service.keep_up)
            await asyncio.sleep(_REFRESH_EVERY)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._service.close()

    def _decide_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _DECIDED_TOGETHER))]
        if not (taken := [each for each in taken if each[1].set_running_or_notify_cancel()]):
            return
        requests = [request for request, _ in taken]
        try:
            self._service.load(requests)
            answers = self._service.decide(requests)
        except Exception as error:
            for _, future in taken:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(taken, answers, strict=True):
                future.set_result(answer)
