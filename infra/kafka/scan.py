"""Reads spans of partitions, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from infra.kafka.cluster import KafkaDown, Partition
from infra.kafka.settings import reader_settings
from schemas.config.servers import KafkaConfig
from schemas.errors import UserError
from schemas.log import TRACE_HEADER
from schemas.records import Record

_PATIENCE = 60.0


def scan(
    config: KafkaConfig, spans: Mapping[Partition, tuple[int, int | None]], patience: float = _PATIENCE
) -> Iterator[Record]:
    """The records from each first offset up to each end, or for ever where the end is None.

    Partitions interleave as they are fetched.
    """
    ends = {partition: end for partition, (first, end) in spans.items() if end is None or first < end}
    if not ends:
        return
    consumer = Consumer(
        reader_settings(config) | {"enable.partition.eof": True, "auto.offset.reset": "error"}
    )
    try:
        consumer.assign([TopicPartition(*partition, spans[partition][0]) for partition in ends])
        heard = time.monotonic()
        while ends:
            messages = consumer.consume(100, 0.02)
            if messages or None in ends.values():
                heard = time.monotonic()
            elif time.monotonic() > heard + patience:
                raise KafkaDown(f"Kafka at {config.bootstrap} stopped answering; try again once it is back")
            for message in messages:
                if record := _take(message, ends):
                    yield record
    finally:
        consumer.close()


def _take(message: Message, ends: dict[Partition, int | None]) -> Record | None:
    """The message as a record if it is inside its span. A partition that is done leaves `ends`."""
    topic, number, offset = message.topic() or "", message.partition() or 0, message.offset() or 0
    error = message.error()
    if error and error.code() != KafkaError._PARTITION_EOF:
        raise UserError(f"cannot read {topic}, partition {number}: {error.str()}")
    if (topic, number) not in ends:
        return None
    end = ends[topic, number]
    if end is not None and offset + (error is None) >= end:
        del ends[topic, number]
    if error or (end is not None and offset >= end):
        return None
    return record_of(message)


def record_of(message: Message) -> Record:
    trace = dict(message.headers() or ()).get(TRACE_HEADER)
    milliseconds = message.timestamp()[1]
    timestamp = milliseconds / 1000 if milliseconds >= 0 else None
    return Record(
        message.topic() or "",
        message.partition() or 0,
        message.offset() or 0,
        message.value(),
        message.key(),
        timestamp,
        trace if isinstance(trace, bytes) else None,
    )
