"""Records of files or of the input topics, as events in the order of their times."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from pydantic import ValidationError

from schemas.config import Config
from schemas.errors import describe, printable
from schemas.events import InputEvent, Outcome
from schemas.log import encode
from schemas.records import Record, decode_source
from streams.files.events import read_events
from streams.history.timeline import Timeline
from streams.log.reader import Progress, quietly
from streams.stages.intake import BadRecord, decode

logger = logging.getLogger(__name__)

_WARNINGS = 10


class SortedEvents:
    """Events in event-time order, each with its record. A bad record is left out, with a warning."""

    def __init__(
        self,
        config: Config,
        scratch: sqlite3.Connection,
        records: Iterable[Record],
        unwanted: tuple[type, ...] = (),
        progress: Progress = quietly,
    ) -> None:
        """Reads all of `records`, and keeps none of the `unwanted` types."""
        self._config, self._timeline = config, Timeline(scratch)
        self.counts: Counter[type] = Counter()
        self.left_out = done = 0
        for done, (event, record) in enumerate(self._read(records), 1):
            if not isinstance(event, unwanted):
                self._timeline.add(event, encode(record))
                self.counts[type(event)] += 1
            progress("Sorting the events", done, None)
        progress("Sorting the events", done, done)

    def __iter__(self) -> Iterator[tuple[InputEvent | Outcome, Record]]:
        dated = (replace(decode_source(data), timestamp=at) for at, _, data in self._timeline)
        for event, record in self._read(dated):
            event.time = record.timestamp
            yield event, record

    def leave_out(self, record: Record, reason: str) -> None:
        self.left_out += 1
        if self.left_out <= _WARNINGS:
            logger.warning("%s", printable(f"{record.place} is left out: {reason}"))

    def _read(self, records: Iterable[Record]) -> Iterator[tuple[InputEvent | Outcome, Record]]:
        for event, record in read_events(self._config, records):
            if not isinstance(event, BadRecord):
                yield event, record
                continue
            # What `tail` and `pipe` write has outputs among the inputs.
            fields = decode(record.value) if str(event).startswith("type:") else {}
            if fields.get("type") == "outcome":
                try:
                    yield Outcome.model_validate(fields), record
                except ValidationError as error:
                    self.leave_out(record, describe(error))
            elif fields.get("type") != "dead_letter":
                self.leave_out(record, str(event))
