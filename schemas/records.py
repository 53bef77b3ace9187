"""Records as they came from a topic or a file, and dead letters about them."""

from base64 import b64encode
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_hexdigest

from schemas.events import SCHEMA_VERSION
from schemas.log import Stored

# A dead letter carries this much of its record. The database keeps all of it.
LETTER_BYTES = 262_144


class Record(Stored):
    """A Kafka record, or a line or row of a file."""

    origin: str  # a topic, or a file's name
    partition: int | None  # None in a file
    offset: int  # or the line
    value: bytes | None
    key: bytes | None = None
    timestamp: float | None = None
    trace: bytes | None = None
    fault: str | None = None  # why a file's row gave no event

    @property
    def place(self) -> str:
        where = "line" if self.partition is None else f"partition {self.partition}, offset"
        return f"{self.origin}, {where} {self.offset}"


decode_source = msgspec.msgpack.Decoder(Record).decode


class Rejection(NamedTuple):
    """A record that could not be used, with the reason."""

    record: Record
    reason: str

    @property
    def id(self) -> str:
        """The same however often the record is read."""
        record = self.record
        return xxh3_128_hexdigest(
            ascii((record.origin, record.partition, record.offset)).encode() + (record.value or b"")
        )

    def dead_letter(self, most_bytes: int | None = LETTER_BYTES) -> dict[str, Any]:
        """As `schemas.events.DeadLetter`, ready for JSON."""
        record, value = self.record, self.record.value or b""
        source = (
            {"file": record.origin, "line": record.offset}
            if record.partition is None
            else {"topic": record.origin, "partition": record.partition, "offset": record.offset}
        )
        return {
            "type": "dead_letter",
            "schema_version": SCHEMA_VERSION,
            "id": self.id,
            "reason": self.reason,
            "source": source,
            "value_base64": b64encode(value[:most_bytes]).decode(),
            "truncated": most_bytes is not None and len(value) > most_bytes,
        }
