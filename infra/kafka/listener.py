"""Hears a topic's records the moment they are there, on a thread of its own."""

import threading
from collections.abc import Callable, Mapping

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from infra.kafka.cluster import Partition
from infra.kafka.scan import record_of
from infra.kafka.settings import reader_settings
from schemas.config.servers import KafkaConfig
from schemas.records import Record


class Listener:
    """Calls `on_record` for each new record, and waits out outages. It also hears transactions that later abort."""

    def __init__(
        self, config: KafkaConfig, starts: Mapping[Partition, int], on_record: Callable[[Record], None]
    ) -> None:
        self.refusal: str | None = None
        self._on_record, self._partitions = on_record, set(starts)
        self._consumer = Consumer(
            reader_settings(config) | {"isolation.level": "read_uncommitted", "auto.offset.reset": "earliest"}
        )
        self._consumer.incremental_assign([TopicPartition(*at, offset) for at, offset in starts.items()])
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="listener", daemon=True)
        self._thread.start()

    def include(self, partition: Partition) -> None:
        """One that was added to the topic is heard from its beginning."""
        if partition not in self._partitions:
            self._partitions.add(partition)
            self._consumer.incremental_assign([TopicPartition(*partition, OFFSET_BEGINNING)])

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._consumer.close()

    def _listen(self) -> None:
        while not self._stopping.is_set():
            if (message := self._consumer.poll(0.1)) is None:
                continue
            if (error := message.error()) is None:
                self.refusal = None
                self._on_record(record_of(message))
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                self.refusal = error.str()
