"""Any of a user's files as records of events."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from schemas.errors import UserError, printable, suggest
from schemas.events import INPUT_TYPES
from schemas.records import Record
from streams.files.columns import header_key
from streams.files.interactions import PastEvents
from streams.files.layout import Layout
from streams.files.lines import STANDARD_INPUT, json_records, name_of, peek, read_lines
from streams.files.rows import Rows
from streams.files.table import TextTable, csv_table, json_table
from streams.stages.intake import BadRecord, decode

_TABLES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".inter", ".item", ".user")
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".zip")


def read_records(
    paths: Iterable[Path | TextTable | Iterator[Record]], layout: Layout | None = None
) -> Iterator[Record]:
    """No path, or "-", is standard input. A table or records that are in memory may stand for a file.

    Events are read a line at a time. Tables are read first and whole, so a wrong option stops all before it starts.
    """
    layout = layout or Layout()
    sources = [
        _open(each, layout) if isinstance(each, Path) else each for each in list(paths) or [STANDARD_INPUT]
    ]
    _check_headers([source for source in sources if isinstance(source, TextTable)], layout)
    past_events = PastEvents(layout)
    for records in [
        _records(each, layout, past_events) if isinstance(each, TextTable) else each for each in sources
    ]:
        yield from records


def _open(path: Path, layout: Layout) -> TextTable | Iterator[Record]:
    name, suffix = name_of(path), Path(path.name.lower().removesuffix(".gz")).suffix
    if path != STANDARD_INPUT and (not path.exists() or path.is_dir()):
        raise UserError(
            f"cannot read {name}: {'it is a folder' if path.is_dir() else 'there is no such file'}"
        )
    if suffix in _NOT_TEXT:
        raise UserError(f"cannot read {name}: save or unpack it as CSV or JSON Lines")
    lines = read_lines(path)
    if suffix not in _TABLES and not layout.names_rows:
        return json_records(name, lines)
    first, lines = peek(lines)
    if first and not first.startswith((b"{", b"[{")) and first != b"[":
        return csv_table(name, lines, layout)
    if first and (layout.kind or (layout.columns and not _is_event(first))):
        return json_table(name, json_records(name, lines))
    return json_records(name, lines)


def _records(table: TextTable, layout: Layout, past_events: PastEvents) -> Iterator[Record]:
    return Rows(table, layout).records(past_events) if table.headers else iter(table.broken)


def _is_event(line: bytes) -> bool:
    with contextlib.suppress(BadRecord):
        return str(decode(line).get("type")) in (*INPUT_TYPES, "outcome", "dead_letter")
    return False


def _check_headers(tables: list[TextTable], layout: Layout) -> None:
    """One set of options serves all files, so a column that it names need only be in one of them."""
    headers = {header for table in tables for header in table.headers if header}
    keys = {header_key(header) for header in headers}
    for header in (*layout.columns.values(), *layout.ignored, *layout.as_text):
        if tables and header_key(header) not in keys:
            where = ", ".join(f"{table.name}, line {table.header_line}" for table in tables)
            raise UserError(
                printable(f"{where}: there is no column {header!r}; {suggest(header, headers):.500}")
            )
