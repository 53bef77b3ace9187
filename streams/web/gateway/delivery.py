"""Publishing that a handler can await."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from confluent_kafka import KafkaError, Message

from infra.kafka.cluster import Partition
from infra.kafka.publisher import Delivered, Publisher, TooLarge
from schemas.config.servers import KafkaConfig
from streams.web.gateway.bodies import Refused

Publish = Callable[[Publisher, Delivered], None]


class Delivery:
    """Publishes records for handlers, and gives up on those that Kafka has not taken `within` some seconds."""

    def __init__(self, config: KafkaConfig, within: float) -> None:
        # A slate whose caller was told of a failure must not turn up later, and be learned from as unclicked.
        self._publisher = Publisher(config, linger_ms=0, give_up_after=within)
        self._queueing = ThreadPoolExecutor(1, "publish")
        self._stopping = threading.Event()
        self._polling = threading.Thread(target=self._poll, name="deliveries", daemon=True)
        self._polling.start()

    async def publish(self, records: Sequence[Publish]) -> list[Partition]:
        """Returns once Kafka has them all, with where they went."""
        done: Future[list[Partition]] = Future()
        done.set_running_or_notify_cancel()
        partitions: list[Partition] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            partitions.append((message.topic() or "", message.partition() or 0))
            if error and not done.done():
                done.set_exception(_refusal(error, partitions[-1][0]))
            elif len(partitions) == len(records) and not done.done():
                done.set_result(partitions)

        def queue() -> None:
            for publish in records:
                publish(self._publisher, delivered)

        try:
            await asyncio.wrap_future(self._queueing.submit(queue))
        except TooLarge:
            raise _refusal(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), "its topic") from None
        return await asyncio.wrap_future(done)

    def close(self) -> None:
        self._queueing.shutdown(cancel_futures=True)
        self._stopping.set()
        self._polling.join()

    def _poll(self) -> None:
        while not self._stopping.is_set():
            self._publisher.poll(0.1)


def _refusal(error: KafkaError, topic: str) -> Refused:
    if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
        return Refused(
            413, f"size: a record is larger than {topic} takes; ask for less, or raise max.message.bytes"
        )
    return Refused(503, f"Kafka did not take a record for {topic} ({error.str()}); send the same again")
