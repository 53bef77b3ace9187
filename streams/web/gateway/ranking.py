"""Answers a request over HTTP with the decision that stands for it on the topic."""

import asyncio
import time
from functools import partial

from infra.kafka.cluster import Partition
from infra.store.offsets import Progress, read_progress
from schemas.config.loop import EXTERNAL
from schemas.events import Request
from streams.servers import Servers
from streams.serving.head_start import HeadStart
from streams.serving.publishing import publish_answer
from streams.serving.replica import ServingReplica
from streams.serving.shared_decider import SharedDecider
from streams.stages.candidates import visitor_keys
from streams.stages.decide import Answer
from streams.web.gateway.bodies import Refused
from streams.web.gateway.delivery import Delivery
from streams.web.gateway.idempotency import IdempotencyIndex, Place, is_our_answer


class Ranker:
    def __init__(self, servers: Servers, decider: SharedDecider, delivery: Delivery) -> None:
        self._servers, self._decider, self._delivery = servers, decider, delivery
        self._within = servers.config.serve.timeout
        self._index = IdempotencyIndex(servers)
        self._head_start = HeadStart(servers, decider.replica, self._featurized)
        self._under_way: dict[str, asyncio.Task[bytes]] = {}

    def close(self) -> None:
        self._index.listener.close()

    async def answer(self, request: Request) -> bytes:
        """Calls with one id at one time share the work."""
        request_id = request.request_id
        if request_id not in self._under_way:
            task = self._under_way[request_id] = asyncio.create_task(self._in_time(request))
            task.add_done_callback(lambda _: self._under_way.pop(request_id))
        return await asyncio.shield(self._under_way[request_id])

    async def _in_time(self, request: Request) -> bytes:
        try:
            return await asyncio.wait_for(self._answer(request), self._within)
        except TimeoutError:
            if refusal := self._index.listener.refusal:
                raise Refused(503, f"the gateway may not read the decisions topic: {refusal}") from None
            raise
        finally:
            self._index.forget(request.request_id)

    async def _answer(self, request: Request) -> bytes:
        assert request.time is not None
        began, firsts, asked = time.monotonic(), self._index, (request.request_id, request.time)
        policy = self._servers.config.policies[self._decider.replica.decider.policy_for(request)]
        # What the join has of a request that is not ours is the platform's own decision.
        if place := firsts.recent(*asked) or (policy.kind != EXTERNAL and await firsts.joined(*asked)):
            return await asyncio.to_thread(self._repeat, place)
        answer = await self._decider.run(partial(self._decide, request))
        first = firsts.expect(*asked)
        if isinstance(first, Place):
            return await asyncio.to_thread(self._repeat, first)
        (partition,) = await self._delivery.publish(
            [lambda to, delivered: publish_answer(to, answer, delivered)]
        )
        firsts.listener.include(partition)
        # Another gateway's, or a worker's, may have reached the partition just before ours.
        record = await asyncio.wrap_future(first)
        self._decider.latencies.observe(answer.event["policy"], time.monotonic() - began)
        return record.value or b""

    def _repeat(self, place: Place) -> bytes:
        record = self._index.fetch(place, self._within)
        if record is None or not is_our_answer(record):
            raise Refused(409, "request_id: a decision of the platform's own has this id; use a new one")
        if self._index.is_erased(record):
            raise Refused(410, "request_id: the user of its decision has been erased; use a new one")
        return record.value or b""

    def _decide(self, request: Request, replica: ServingReplica) -> Answer:
        if request.candidates is None:
            self._head_start.grant(self._within / 4)
        replica.load_users(visitor_keys(request))
        return replica.decider.decide(request)

    def _featurized(self) -> dict[Partition, Progress]:
        with self._servers.database.read() as connection:
            return read_progress(connection, "featurize")
