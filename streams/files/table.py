"""A file of rows, as CSV or as JSON Lines, before its cells are given a meaning."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from infra.delimited import TextError, split_rows, text_lines
from schemas import limits
from schemas.errors import UserError, printable
from schemas.records import Record
from streams.files.columns import header_key, id_headers
from streams.files.layout import Layout
from streams.files.lines import Line, not_utf8
from streams.stages.intake import BadRecord, decode

logger = logging.getLogger(__name__)

_TOTALS = ("total", "totals", "grandtotal", "sum")
_DELIMITERS = (",", ";", "\t", "|", "::")
_HEADER_WITHIN = 50


@dataclass
class TextTable:
    """A file's header and rows, and the rows that could not be split."""

    name: str
    header_line: int
    headers: list[str]
    delimiter: str | None  # None in JSON, whose values have their types already
    lines: list[int] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)  # an empty cell is None
    broken: list[Record] = field(default_factory=list)

    def cells(self, column: int) -> list[Any]:
        return [row[column] for row in self.rows]

    def add(self, line: int, row: list[Any]) -> None:
        self.lines.append(line)
        self.rows.append(row)


def csv_table(name: str, lines: Iterable[Line], layout: Layout) -> TextTable:
    try:
        text = list(text_lines(line.data for line in lines))
    except TextError as error:
        raise not_utf8(name, error.line) from None
    start, delimiter, has_header = _find_header(name, text, layout)
    rows = _rows(name, text, start, delimiter)
    headers = [cell or "" for cell in next(rows)[1]] if has_header else list(layout.header)
    table = TextTable(name, start + 1, headers, delimiter)
    while not table.headers[-1]:
        table.headers.pop()
    width, keys = len(table.headers), [header_key(header) for header in table.headers]
    for line, cells, source in rows:
        # Files that were joined end to end repeat their header.
        if not any(cells) or (header_key(cells[0] or "") == keys[0] and _keys(cells[:width]) == keys):
            continue
        if source[0].startswith("```"):
            continue
        if any(cells[width:]):
            fault = (
                f"the row has {len(cells)} cells and the header {width}; quote cells that hold {delimiter!r}"
            )
            table.broken.append(Record(name, None, line, "".join(source).rstrip().encode(), fault=fault))
        else:
            table.add(line, cells[:width] + [None] * (width - len(cells)))
    if table.rows and header_key(table.rows[-1][0] or "") in _TOTALS:
        table.rows.pop()
        logger.warning("%s, line %d: left out as a row of totals.", printable(name), table.lines.pop())
    return table


def json_table(name: str, records: Iterable[Record]) -> TextTable:
    """Nested objects give columns with dotted names."""
    table = TextTable(name, 1, [], None)
    objects = []
    for record in records:
        try:
            objects.append((record.offset, dict(_flatten(decode(record.value)))))
        except BadRecord as error:
            record.fault = str(error)
            table.broken.append(record)
    table.headers = list(dict.fromkeys(header for _, fields in objects for header in fields))
    if len(table.headers) > 2 * limits.FEATURES:
        raise UserError(
            f"{name} has {len(table.headers):,} different fields; keep to {limits.FEATURES:,} features"
        )
    for line, fields in objects:
        table.add(line, [None if (cell := fields.get(header)) == "" else cell for header in table.headers])
    return table


def _keys(cells: list[str | None]) -> list[str]:
    return [header_key(cell or "") for cell in cells]


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _find_header(name: str, text: list[str], layout: Layout) -> tuple[int, str, bool]:
    """Where the table starts, its delimiter, and whether it starts with a header.

    The header is the first line that names a column of ids. Its delimiter is the one that parts it most.
    """
    wanted = id_headers(layout)
    widest: tuple[int, list[str]] = (0, [])
    for start, line in enumerate(text[:_HEADER_WITHIN]):
        readings = {each: _cells(line, each) for each in _DELIMITERS}
        named = [each for each, cells in readings.items() if not wanted.isdisjoint(map(header_key, cells))]
        if named:
            return start, max(named, key=lambda each: len(readings[each])), True
        widest = max(widest, *((start, cells) for cells in readings.values()), key=lambda each: len(each[1]))
    if layout.header:
        start, line = next((at, line) for at, line in enumerate(text) if line.strip())
        for delimiter in _DELIMITERS:
            if len(_cells(line, delimiter)) == len(layout.header):
                return start, delimiter, False
        raise UserError(
            f"{name}, line {start + 1}: --header names {len(layout.header)} columns, and no delimiter gives as many"
        )
    found = ", ".join(repr(cell[:40]) for cell in widest[1][:12])
    raise UserError(
        f"{name}, line {widest[0] + 1}: no column of ids among {found}; name it, "
        "as in --column item_id=HEADER or --column user_id=HEADER; "
        "where the file has no header, give one, as in --header user_id,item_id,time"
    )


def _cells(line: str, delimiter: str) -> list[str]:
    """Of one line, which may be a title and no row at all."""
    try:
        return next(split_rows([line], delimiter))[1]
    except TextError:
        return next(split_rows([line], delimiter, quoted=False))[1]


def _rows(
    name: str, text: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str | None], list[str]]]:
    """Each row's first line, its cells, and the lines that it came from."""
    try:
        for span, cells in split_rows(itertools.islice(text, start, None), delimiter, start=start):
            yield span.start + 1, [cell.replace("\r\n", "\n") or None for cell in cells], text[span]
    except TextError as error:
        cause = (
            f"a cell has over {limits.RECORD_BYTES:,} characters, or a quote is never closed"
            if "field limit" in str(error)
            else 'a quote is not closed at the end of its cell; write a quote inside one as ""'
        )
        raise UserError(f"{name}, line {error.line}: {cause}") from None
