"""Rows of any format, kept on disk until all of them have shown what their columns hold."""

import itertools
import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from schemas import limits
from schemas.errors import UserError
from schemas.log import encode
from schemas.records import Record, decode_source
from streams.files.profile import ColumnProfile

# In delimited text every cell is text. In the others, cells have their types already.
Format = Literal["delimited", "json", "parquet"]
# Its line, and its cells in the order of the headers or under their names. An empty cell is None.
Row = tuple[int, list[Any] | dict[str, Any]]

_BATCH_ROWS = 500


@dataclass
class Part:
    """The rows of one file or data frame, not yet read. A row that could not be split comes as a record."""

    name: str
    format: Format
    headers: list[str]  # rows of named cells may bring more
    rows: Iterable[Row | Record]
    header_line: int = 1
    delimiter: str | None = None
    constants: dict[str, str | None] = field(default_factory=dict)  # cells that all of its rows have


class Table:
    """One file's rows, or those of a folder's files that have the same columns."""

    def __init__(self, scratch: sqlite3.Connection, first: Part, list_separator: str) -> None:
        scratch.execute("CREATE TABLE IF NOT EXISTS rows (line INTEGER, is_broken INTEGER, data BLOB)")
        self._scratch, self._list_separator = scratch, list_separator
        self._spans: list[tuple[str, int, int]] = []  # each part's name, and the rowids before and at its end
        self.name, self.format, self.delimiter = first.name, first.format, first.delimiter
        self.where = f"{first.name}, line {first.header_line}"
        self.headers = [*first.constants, *first.headers]
        self.profiles: list[ColumnProfile] = []
        self.count = self.broken_count = 0

    def add(self, part: Part) -> None:
        before, rows = self._last_rowid(), iter(part.rows)
        while batch := list(itertools.islice(rows, _BATCH_ROWS)):
            broken = [(each.offset, encode(each)) for each in batch if isinstance(each, Record)]
            whole = [each for each in batch if not isinstance(each, Record)]
            lines, cells = [line for line, _ in whole], self._aligned([row for _, row in whole], part)
            self._add_profiles()
            for profile, column in zip(self.profiles, zip(*cells, strict=True), strict=False):
                profile.add(part.name, lines, column)
            self._scratch.executemany("INSERT INTO rows VALUES (?, 1, ?)", broken)
            self._scratch.executemany(
                "INSERT INTO rows VALUES (?, 0, ?)", zip(lines, map(marshal.dumps, cells), strict=True)
            )
            self.count, self.broken_count = self.count + len(whole), self.broken_count + len(broken)
        self._spans.append((part.name, before, self._last_rowid()))
        if len(self._spans) > 1:
            self.name = f"{self._spans[0][0]} and {len(self._spans) - 1:,} more"

    def finish(self) -> None:
        """No more rows will come."""
        self._add_profiles()
        for profile in self.profiles:
            profile.finish()

    def rows(self) -> Iterator[tuple[str, int, list[Any]]]:
        """Each row's file, line and cells."""
        width = len(self.headers)
        for name, line, data in self._stored(is_broken=False):
            cells = marshal.loads(data)
            yield name, line, cells + [None] * (width - len(cells))

    def broken(self) -> Iterator[Record]:
        """The rows that could not be split into cells."""
        if self.broken_count:
            yield from (decode_source(data) for _, _, data in self._stored(is_broken=True))

    def _stored(self, *, is_broken: bool) -> Iterator[tuple[str, int, bytes]]:
        query = "SELECT ?, line, data FROM rows WHERE rowid > ? AND rowid <= ? AND is_broken = ?"
        for span in self._spans:
            yield from self._scratch.execute(query, (*span, is_broken))

    def _aligned(self, rows: list[Any], part: Part) -> list[list[Any]]:
        if not rows or isinstance(rows[0], list):
            return [[*part.constants.values(), *row] for row in rows] if part.constants else rows
        rows = [part.constants | row for row in rows]
        self.headers = list(dict.fromkeys(itertools.chain(self.headers, *rows)))
        if len(self.headers) > 2 * limits.FEATURES:
            raise UserError(
                f"{part.name} has {len(self.headers):,} different fields; keep to {limits.FEATURES:,} features"
            )
        return [
            [None if (cell := row.get(header)) == "" else cell for header in self.headers] for row in rows
        ]

    def _add_profiles(self) -> None:
        self.profiles += [
            ColumnProfile(header, self._list_separator) for header in self.headers[len(self.profiles) :]
        ]

    def _last_rowid(self) -> int:
        return int(self._scratch.execute("SELECT coalesce(max(rowid), 0) FROM rows").fetchone()[0])


def flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested objects give columns with dotted names. MongoDB's wrappers, such as `$date`, give none."""
    for name, value in fields.items():
        while isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):
            (value,) = value.values()
        if not isinstance(value, dict):
            yield prefix + name, value
        elif (vector := _spark_vector(value)) is not None:
            yield prefix + name, vector
        else:
            yield from flattened(value, f"{prefix}{name}.")


def _spark_vector(fields: dict[str, Any]) -> list[Any] | None:
    """The numbers of a vector of Spark's MLlib, dense or sparse."""
    if fields.keys() <= {"type", "size", "indices", "values"}:
        match fields:
            case {"type": 1, "values": list(values)}:
                return values
            case {"type": 0, "size": int(size), "indices": list(indices), "values": list(values)}:
                given = {at: value for at, value in zip(indices, values, strict=False) if isinstance(at, int)}
                # One past the limit is enough to be refused.
                return [given.get(at, 0.0) for at in range(min(size, limits.EMBEDDING + 1))]
    return None
