"""A table's rows as events."""

import itertools
import json
import logging
import marshal
import re
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

from schemas.errors import printable
from schemas.records import Record
from streams.files.cells import Cells, Reader
from streams.files.columns import Columns, Headers, header_key
from streams.files.kinds import kind_of
from streams.files.layout import Layout
from streams.files.lines import json_record
from streams.files.table import Table
from streams.stages.mapping import MAPPED

logger = logging.getLogger(__name__)

_Readers = dict[str, tuple[int, Reader]]
# A row's file, its line, and its fields or what was made of them.
ReadRow = tuple[str, int, Any]
# Headers that are too unsure to be taken for a field, and what comes of a table of interactions without it.
_LIKELY = {
    "reward": (
        re.compile(
            r"(is|was|has)?(label|target|score|vote|(dis)?liked?|purchased|bought|converted)|.*rating"
        ),
        "rows count alike, whatever it says",
    ),
    "time": (
        re.compile(r".*(timestamp|date|edat|edon)|when"),
        "rows count as happening now, in the file's order",
    ),
}


class Rows:
    """Reads a table's rows as the fields of events.

    What is wrong with a whole column is raised on making it, and what is wrong with a row is that row's fault.
    """

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, headers = table, Headers(table.where, table.headers, layout)
        columns = headers.assign(kind_of(table, headers, layout), is_json=table.format == "json")
        self.kind, fields, features, unused = columns
        cells = Cells(table, layout, (column for name, column in fields.items() if name.endswith("_id")))
        readings = {name: cells.feature(name, column) for name, column in features.items()}
        self._fields: _Readers = {name: (at, cells.field(name, at)) for name, at in fields.items()}
        self._features: _Readers = {name: (at, readings[name].read) for name, at in features.items()}
        self.reward_header = header_key(table.headers[fields["reward"]]) if "reward" in fields else None
        parts = {
            "fields": [f"{name}={table.headers[column]}" for name, column in fields.items()],
            "features": [f"{name} ({reading.name})" for name, reading in readings.items()],
            "not used": unused,
        }
        listed = "; ".join(f"{title}: {', '.join(names):.500}" for title, names in parts.items() if names)
        logger.info("%s", printable(f"{table.name}: {table.count:,} rows of {self.kind}; {listed}"))
        for warning in _doubts(table, columns):
            logger.warning("%s", printable(f"{table.name}: {warning}"))

    def read(
        self, check: Callable[[dict[str, Any]], Any] = lambda fields: fields
    ) -> Iterator[ReadRow | Record]:
        """Each row with what `check` makes of its fields. A bad row comes as a record with its fault."""
        table = self.table
        yield from table.broken()
        for name, line, row in table.rows():
            try:
                fields = _read(self._fields, row)
                if features := _read(self._features, row):
                    fields["features"] = features
                checked = check(fields)
            except ValueError as error:
                whole = json.dumps(dict(zip(table.headers, row, strict=True))).encode()
                yield Record(name, None, line, whole, fault=printable(str(error)))
            else:
                yield name, line, checked

    def records(self, scratch: sqlite3.Connection) -> Iterator[Record]:
        """Of items, users or tags."""
        rows = self.read()
        if self._fields.keys() == {"item_id", "tags"} and not self._features:
            rows = _with_tags_gathered(scratch, rows)
        elif "time" in self._fields:
            rows = _in_order_of_time(scratch, rows, None if self.kind == "tags" else next(iter(self._fields)))
        event_type = self.kind.removesuffix("s")
        for row in rows:
            if isinstance(row, Record):
                yield row
            else:
                yield json_record(row[0], row[1], {"type": event_type, **row[2], MAPPED: True})


def _doubts(table: Table, columns: Columns) -> Iterator[str]:
    """Where the table may say more than is taken from it."""
    kind, fields, features, unused = columns
    if kind == "interactions":
        for field, (likely, effect) in _LIKELY.items():
            header = next((each for each in unused if likely.fullmatch(header_key(each))), None)
            if header and field not in fields:
                yield f"{header!r} is not used, so {effect}. If it is the {field}, give --column {field}={header}."
    elif (
        kind == "items"
        and len(features) == len(fields) == 1
        and table.profiles[fields["item_id"]].has_repeats
    ):
        header = table.headers[next(iter(features.values()))]
        yield (
            f"items have several rows, and only the last {header!r} of each stays. "
            f"To keep them all as its tags, give --column tags={header}."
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


def _set_aside(
    scratch: sqlite3.Connection, rows: Iterator[ReadRow | Record], id_field: str | None
) -> Iterator[Record]:
    """Fills the table `aside` with the good rows, and gives the bad ones."""
    scratch.execute("CREATE TABLE IF NOT EXISTS aside (id TEXT, time TEXT, data BLOB)")
    scratch.execute("DELETE FROM aside")
    for row in rows:
        if isinstance(row, Record):
            yield row
            continue
        subject, time = row[2].get(id_field or ""), row[2].get("time")
        # Without its Z, ISO 8601 sorts as text, with a fraction of a second or none.
        values = None if subject is None else ascii(str(subject)), time and time[:-1], marshal.dumps(row)
        scratch.execute("INSERT INTO aside VALUES (?, ?, ?)", values)


def _in_order_of_time(
    scratch: sqlite3.Connection, rows: Iterator[ReadRow | Record], id_field: str | None
) -> Iterator[ReadRow | Record]:
    """The latest row of an id must come last. A catalogue that has each id once keeps its order."""
    yield from _set_aside(scratch, rows, id_field)
    repeated = "SELECT 1 FROM aside WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1 LIMIT 1"
    order = "time NULLS LAST, rowid" if id_field is None or scratch.execute(repeated).fetchone() else "rowid"
    for (data,) in scratch.execute(f"SELECT data FROM aside ORDER BY {order}"):
        yield marshal.loads(data)


def _with_tags_gathered(
    scratch: sqlite3.Connection, rows: Iterator[ReadRow | Record]
) -> Iterator[ReadRow | Record]:
    """One row for each item, in a table that has one for each item and tag."""
    yield from _set_aside(scratch, rows, "item_id")
    query = (
        "SELECT min(rowid) OVER (PARTITION BY coalesce(id, rowid)) AS first, data FROM aside "
        "ORDER BY first, rowid"
    )
    for _, group in itertools.groupby(scratch.execute(query), lambda row: row[0]):
        (name, line, fields), *others = (marshal.loads(data) for _, data in group)
        if more := [tag for *_, each in others for tag in each.get("tags", ())]:
            fields["tags"] = list({str(tag): tag for tag in (*fields.get("tags", ()), *more)}.values())
        yield name, line, fields
