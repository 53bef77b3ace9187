"""Puts a decision on its topic."""

import msgspec

from infra.kafka.publisher import Delivered, Publisher
from schemas.log import TRACE_HEADER, encode
from streams.stages.decide import Answer


def publish_answer(publisher: Publisher, answer: Answer, on_delivery: Delivered | None = None) -> None:
    publisher.send(
        "decisions",
        answer.event["request_id"],
        msgspec.json.encode(answer.event),
        headers={TRACE_HEADER: encode(answer.trace)} if answer.trace else None,
        on_delivery=on_delivery,
    )
