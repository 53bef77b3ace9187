"""The platform's side of Kafka: it sends requests, shows the slates, and sends what the visitors did."""

import heapq
import time
from collections import Counter, deque
from itertools import count
from typing import NamedTuple

from confluent_kafka import Consumer, TopicPartition

from infra.kafka.publisher import Publisher
from infra.kafka.settings import librdkafka_settings
from policy.worlds.base import Visit
from schemas.config.servers import STREAM_OF_TYPE
from schemas.errors import UserError
from schemas.events import Click, Decision, ItemEvent, Request, TagEvent, UserEvent
from streams.demo.script import SPEED_UP
from streams.servers import Servers

_DELIVERED_WITHIN = 60.0


class Totals(NamedTuple):
    """What the demo's slates have earned so far."""

    decisions: int = 0
    impressions: int = 0
    reward: float = 0.0
    random_reward: float = 0.0  # what slates drawn at random would earn from the same visits, on average


class Platform:
    """Plays a site that uses Slateloop over Kafka."""

    def __init__(self, servers: Servers) -> None:
        kafka = servers.config.kafka
        self.totals = Totals()
        self.impressions: Counter[str] = Counter()  # by the policy that served
        self.rewards: dict[str, float] = dict.fromkeys(servers.config.policies, 0.0)
        self.sent: Counter[str] = Counter()  # by the type of event
        self.latest: deque[Decision] = deque(maxlen=3)
        self.unanswered: dict[str, tuple[Visit, float]] = {}  # with the request's time
        self._feedback: list[tuple[float, int, Click | TagEvent]] = []  # a heap, by when each is due
        self._order = count()
        self._publisher = Publisher(kafka, linger_ms=20)
        self._consumer = Consumer(
            librdkafka_settings(kafka)
            | {"group.id": kafka.group("platform"), "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        )
        self._consumer.assign([TopicPartition(*at, 0) for at in servers.partitions("decisions")])

    def close(self) -> None:
        self._consumer.close()

    def announce(self, event: ItemEvent | UserEvent) -> None:
        self._send(event, event.item_id if isinstance(event, ItemEvent) else event.user_id, time.time())

    def request(self, visit: Visit) -> None:
        now = time.time()
        self.unanswered[visit.request.request_id] = visit, now
        self._send(visit.request, visit.user_id, now)

    def poll(self, wait: float) -> None:
        """Shows the slates that come within `wait` seconds, and sends the feedback that is due."""
        for message in self._consumer.consume(100, wait):
            if error := message.error():
                raise UserError(f"cannot read the decisions: {error.str()}")
            self._show(Decision.model_validate_json(message.value() or b""))
        now = time.time()
        while self._feedback and self._feedback[0][0] <= now:
            due, _, event = heapq.heappop(self._feedback)
            self._send(event, event.item_id, due)

    def flush(self) -> None:
        """Returns once Kafka has everything. Visitors who have yet to click or tag do so now."""
        now = time.time()
        for due, _, event in sorted(self._feedback):
            self._send(event, event.item_id, min(due, now))
        self._feedback.clear()
        self._publisher.flush(_DELIVERED_WITHIN)

    def _show(self, decision: Decision) -> None:
        # Decisions come at least once, and the first one stands.
        if not (asked := self.unanswered.pop(decision.request_id, None)):
            return
        visit, asked_at = asked
        slate = [item.item_id for item in decision.items]
        response = visit.respond(slate)
        for delay, events in ((visit.click_delay, response.clicks), (visit.tag_delay, response.tags)):
            for event in events:
                heapq.heappush(self._feedback, (asked_at + delay / SPEED_UP, next(self._order), event))
        reward, before = sum(response.rewards), self.totals
        self.impressions[str(decision.policy)] += len(slate)
        self.rewards[str(decision.policy)] += reward
        self.totals = Totals(
            before.decisions + 1,
            before.impressions + len(slate),
            before.reward + reward,
            before.random_reward + response.random * len(slate) / visit.size,
        )
        self.latest.append(decision)

    def _send(self, event: ItemEvent | UserEvent | Request | Click | TagEvent, key: str, at: float) -> None:
        value = event.model_copy(update={"time": at}).model_dump_json(exclude_none=True)
        self._publisher.send(STREAM_OF_TYPE[event.type], key, value.encode())
        self.sent[event.type] += 1
