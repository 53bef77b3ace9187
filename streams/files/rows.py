"""A table's rows as events."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from schemas.errors import UserError, printable
from schemas.records import Record
from streams.files.cells import Cells
from streams.files.columns import assign_columns, header_key
from streams.files.interactions import PastEvents, PastRow
from streams.files.layout import Layout
from streams.files.table import TextTable
from streams.stages.mapping import MAPPED

logger = logging.getLogger(__name__)

_PEOPLE = re.compile(r"(user|visitor|customer|client|member|account|viewer|session|u)(id|key|name)?")
_Readers = dict[str, tuple[int, Callable[[Any], Any]]]


class Rows:
    """Reads a table's rows as events.

    What is wrong with a whole column is raised on making it, and what is wrong with a row is that row's fault.
    """

    def __init__(self, table: TextTable, layout: Layout) -> None:
        self._table = table
        where = f"{table.name}, line {table.header_line}"
        self._kind, fields, features, unused = assign_columns(
            where, table.headers, layout, is_json=table.delimiter is None
        )
        if self._kind == "items" and not layout.kind:
            _refuse_events_as_items(where, table, fields["item_id"], features)
        cells = Cells(table, layout, (column for name, column in fields.items() if name.endswith("_id")))
        readings = {name: cells.feature(column) for name, column in features.items()}
        self._fields: _Readers = {
            name: (column, cells.field(name, column)) for name, column in fields.items()
        }
        self._features: _Readers = {name: (column, readings[name].read) for name, column in features.items()}
        parts = {
            "fields": [f"{name}={table.headers[column]}" for name, column in fields.items()],
            "features": [f"{name} ({reading.name})" for name, reading in readings.items()],
            "not used": unused,
        }
        listed = "; ".join(f"{title}: {', '.join(names):.500}" for title, names in parts.items() if names)
        logger.info("%s", printable(f"{table.name}: {len(table.rows):,} rows of {self._kind}; {listed}"))

    def records(self, past_events: PastEvents) -> Iterator[Record]:
        table = self._table
        yield from table.broken
        past = []
        for line, row in zip(table.lines, table.rows, strict=True):
            try:
                fields = _read(self._fields, row)
                if self._kind == "interactions":
                    past.append(PastRow.of(line, fields, has_rewards="reward" in self._fields))
                    continue
                if features := _read(self._features, row):
                    fields["features"] = features
            except ValueError as error:
                whole = json.dumps(dict(zip(table.headers, row, strict=True))).encode()
                yield Record(table.name, None, line, whole, fault=printable(str(error)))
            else:
                yield self._record(line, {"type": self._kind.removesuffix("s"), **fields})
        rewards = header_key(table.headers[self._fields["reward"][0]]) if "reward" in self._fields else ""
        for line, event in past_events.events(table.name, past, rewards):
            yield self._record(line, event)

    def _record(self, line: int, event: dict[str, Any]) -> Record:
        text = json.dumps(event | {MAPPED: True}, ensure_ascii=False, separators=(",", ":"))
        # A lone surrogate stays an escape, for which the reader names the field.
        return Record(self._table.name, None, line, text.encode(errors="backslashreplace"))


def _refuse_events_as_items(where: str, table: TextTable, ids: int, features: dict[str, int]) -> None:
    """Items that come again and again beside a column of people are what those people did."""
    people = [
        header for at in features.values() if _PEOPLE.fullmatch(header_key(header := table.headers[at]))
    ]
    if people and len(set(map(str, table.cells(ids)))) < len(table.rows):
        raise UserError(
            printable(
                f"{where}: items are repeated, as in a file of interactions; name the user's column, as in "
                f"--column user_id={people[0]}, or give --as items"
            )
        )


def _read(readers: _Readers, row: list[Any]) -> dict[str, Any]:
    values = {}
    for name, (column, read) in readers.items():
        try:
            if row[column] is not None and (value := read(row[column])) is not None:
                values[name] = value
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return values
