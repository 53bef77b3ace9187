"""The topic, key and header that an event goes out with."""

import codecs
import json
from base64 import b64decode
from typing import NamedTuple

from infra.kafka.publisher import Delivered, Publisher
from schemas.config.servers import STREAM_OF_TYPE, Stream
from schemas.events import Click, Decision, InputEvent, ItemEvent, Request, TagEvent, UserEvent
from schemas.log import TRACE_HEADER
from streams.stages.intake import BadRecord, decode


class Routed(NamedTuple):
    """A record that is ready to be produced."""

    stream: Stream
    key: str | bytes | None
    value: bytes | None
    trace: bytes | None = None
    timestamp: float | None = None

    def publish(self, publisher: Publisher, on_delivery: Delivered | None = None) -> None:
        publisher.send(
            self.stream,
            self.key,
            self.value,
            headers={TRACE_HEADER: self.trace} if self.trace else None,
            timestamp=self.timestamp,
            on_delivery=on_delivery,
        )


def route(event: InputEvent, value: bytes) -> Routed:
    """`value` is the JSON that `event` was read from. It goes as it is, but for a decision's trace."""
    stream, key = STREAM_OF_TYPE[event.type], _key(event)
    if not (isinstance(event, Decision) and event.trace):
        return Routed(stream, key, value.removeprefix(codecs.BOM_UTF8))
    try:
        trace = b64decode(event.trace, validate=True)
    except ValueError:
        raise BadRecord("trace: is not base64") from None
    fields = {name: each for name, each in decode(value).items() if name != "trace"}
    return Routed(stream, key, json.dumps(fields, separators=(",", ":")).encode(), trace)


def _key(event: InputEvent) -> str | None:
    """Events whose order matters share a key, and so a partition."""
    match event:
        case ItemEvent():
            return event.item_id
        case UserEvent() | TagEvent():
            return event.user_id
        case Request():
            # One decider then serves a user, and knows at once what that user was shown.
            return event.user_id or event.request_id
        case Decision():
            return event.request_id
        case Click():
            return event.request_id or event.user_id or event.session_id
