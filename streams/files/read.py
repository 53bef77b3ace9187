"""Any of a user's files as records of events."""

import contextlib
import logging
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from schemas.errors import UserError, printable, suggest
from schemas.events import INPUT_TYPES
from schemas.progress import Meter, Progress, quietly
from schemas.records import Record
from streams.files.columns import header_key
from streams.files.folders import files_in, partition_cells
from streams.files.formats.delimited import delimited_part, names_ids
from streams.files.formats.json_rows import json_part
from streams.files.formats.metarank import is_metarank, metarank_records
from streams.files.formats.parquet import is_parquet, parquet_source
from streams.files.input_file import STANDARD_INPUT, InputFile
from streams.files.interactions import PastEvents
from streams.files.layout import ANY_FILE, Layout
from streams.files.lines import json_records
from streams.files.rows import Rows
from streams.files.scratch import scratch_database
from streams.files.table import Part, Table
from streams.stages.intake import BadRecord, decode

logger = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".inter", ".item", ".user")
_JSON = (".json", ".jsonl", ".ndjson")
_NOT_READ = (".xlsx", ".xls", ".ods", ".numbers", ".zip", ".tar", ".tgz", ".7z", ".orc", ".avro", ".feather")
# In a folder, what is referred to comes first, and files of events last.
_ORDER = ("items", "users", "interactions", "tags")
# What differs between the folders of one export's parts, and between their names: partitions, numbers and UUIDs.
_OF_ONE_FOLDER = re.compile(r"/[^/]*=[^/]*|\d+")
_OF_ONE_NAME = re.compile(r"[-\da-f]*\d{4}[-\da-f]*")

_Source = Table | Iterator[Record]


def read_records(
    paths: Iterable[Path | Part | Iterator[Record]],
    layout: Layout | None = None,
    progress: Progress = quietly,
) -> Iterator[Record]:
    """No path, or "-", is standard input. A data frame's rows or records in memory may stand for a file.

    Events are read a line at a time. Tables are first read through, so a wrong option stops all before it starts.
    """
    with contextlib.ExitStack() as stack:
        yield from _Reading(layout or Layout(), progress, stack).records(list(paths) or [STANDARD_INPUT])


class _Reading:
    """One command's files, from their names to their records."""

    def __init__(self, layout: Layout, progress: Progress, stack: contextlib.ExitStack) -> None:
        self._layout, self._progress, self._stack = layout, progress, stack
        self._bytes = Meter(progress, "Reading the files (kB)", unit=1000)

    @cached_property
    def _scratch(self) -> sqlite3.Connection:
        return self._stack.enter_context(scratch_database())

    def records(self, given: list[Path | Part | Iterator[Record]]) -> Iterator[Record]:
        listed = [self._list(each) if isinstance(each, Path) else [] for each in given]
        files = [file for each in listed for file in each]
        self._check_patterns(files)
        if not any(file.is_pipe for file in files):
            self._bytes.total = sum(file.size for file in files)
        groups = [self._load(each, its_files) for each, its_files in zip(given, listed, strict=True)]
        self._check_headers([each for group in groups for each in group if isinstance(each, Table)])
        sources = [each for group in groups for each in sorted(map(self._understood, group), key=_place)]
        tables = [each for each in sources if isinstance(each, Rows)]
        _warn_of_a_late_catalogue(tables)
        taken = Meter(self._progress, "Taking the rows", sum(map(_size, tables)))
        for records in self._in_turn(sources, taken):
            yield from records
        taken.finish()
        self._bytes.finish()

    def _in_turn(self, sources: list[Rows | Iterator[Record]], taken: Meter) -> list[Iterator[Record]]:
        """Each source's records. Tables of interactions that follow one another come as one."""
        turns: list[Iterator[Record]] = []
        past, run = None, None
        count = sum(_size(each) for each in sources if isinstance(each, Rows) and each.kind == "interactions")
        checked, sorted_ = (
            Meter(self._progress, f"{task} the interactions", count) for task in ("Checking", "Sorting")
        )
        for source in sources:
            if isinstance(source, Rows) and source.kind == "interactions":
                past = past or PastEvents(self._scratch, self._layout)
                if run is None:
                    run = len(turns)
                    turns.append(past.records(run, taken.advance))
                past.add(source, run, checked.advance)
            else:
                run = None
                turns.append(
                    taken.counting(source.records(self._scratch)) if isinstance(source, Rows) else source
                )
        if past:
            past.group(sorted_.advance)
            sorted_.finish()
        return turns

    def _list(self, path: Path) -> list[InputFile]:
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112
            return files_in(path, self._is_data, self._bytes.advance)
        file = InputFile(path, self._bytes.advance)
        if not (file.is_pipe or file.size):
            logger.warning("%s is empty.", printable(file.name))
        return [file]

    def _is_data(self, file: InputFile) -> bool:
        is_named = self._layout.pattern_for(file.name) not in (None, ANY_FILE)
        # Hadoop's and BigQuery's parts have no suffix.
        return is_named or file.suffix in ("", *_TABLES, *_JSON) or is_parquet(file)

    def _load(self, given: Path | Part | Iterator[Record], files: list[InputFile]) -> list[_Source]:
        """What one argument holds. A folder's files that have the same columns make one table."""
        sources: list[_Source] = []
        tables: dict[object, Table] = {}
        for part in (self._open(file, given) for file in files) if isinstance(given, Path) else [given]:
            if not isinstance(part, Part):
                sources.append(part)
                continue
            keys = _table_keys(part)
            table = next((tables[key] for key in keys if key in tables), None)
            if table is None:
                sources.append(table := Table(self._scratch, part, self._layout.list_separator))
                tables |= dict.fromkeys(keys, table)
            table.add(part)
        for table in set(tables.values()):
            table.finish()
        return sources

    def _open(self, file: InputFile, argument: Path) -> Part | Iterator[Record]:
        source = _open(file, self._layout)
        if isinstance(source, Part) and argument != file.path:
            own = set(map(header_key, source.headers))
            cells = partition_cells(argument, file).items()
            source.constants = {header: cell for header, cell in cells if header_key(header) not in own}
        return source

    def _understood(self, source: _Source) -> Rows | Iterator[Record]:
        if not isinstance(source, Table):
            return source
        return Rows(source, self._layout) if source.headers else source.broken()

    def _check_patterns(self, files: list[InputFile]) -> None:
        used = {self._layout.pattern_for(file.name) for file in files}
        for pattern in self._layout.headers.keys() - {*used, ANY_FILE}:
            names = {file.path.name for file in files}
            raise UserError(f"--header: no file is named {pattern!r}; {suggest(pattern, names):.500}")

    def _check_headers(self, tables: list[Table]) -> None:
        """One set of options serves all files, so a column that it names need only be in one of them."""
        layout, headers = self._layout, {header for table in tables for header in table.headers if header}
        keys = {header_key(header) for header in headers}
        for header in (*layout.columns.values(), *layout.ignored, *layout.as_text, *layout.as_numbers):
            if tables and header_key(header) not in keys:
                where = ", ".join(table.where for table in tables[:10])
                raise UserError(
                    printable(f"{where}: there is no column {header!r}; {suggest(header, headers):.500}")
                )


def _open(file: InputFile, layout: Layout) -> Part | Iterator[Record]:
    if file.suffix in _NOT_READ:
        raise UserError(f"cannot read {file.name}: save or unpack it as CSV, JSON Lines or Parquet")
    if is_parquet(file):
        return parquet_source(file)
    first = file.first_line
    if not first:
        return json_records(file)
    if not first.startswith((b"{", b"[{")) and first != b"[":
        is_table = file.suffix in _TABLES or layout.names_rows or names_ids(first, layout)
        return delimited_part(file, layout) if is_table else json_records(file)
    fields = _fields(first)
    if is_metarank(fields) and not layout.kind:
        return metarank_records(json_records(file))
    is_event = str(fields.get("type")) in (*INPUT_TYPES, "outcome", "dead_letter")
    return json_part(file) if layout.kind or (layout.columns and not is_event) else json_records(file)


def _table_keys(part: Part) -> list[object]:
    """A part belongs to the table whose first part has one of these."""
    columns = part.format, part.delimiter, *part.constants, *part.headers
    if part.format != "json":
        return [columns]
    # JSON leaves empty cells out, so a first row does not show the columns.
    folder, name = os.path.split(part.name)
    folder = _OF_ONE_FOLDER.sub("", folder)
    return [(folder, _OF_ONE_NAME.sub("", name)), (folder, columns)]


def _fields(line: bytes) -> dict[str, Any]:
    try:
        return decode(line)
    except BadRecord:
        return {}


def _size(rows: Rows) -> int:
    return rows.table.count + rows.table.broken_count


def _place(source: Rows | Iterator[Record]) -> int:
    return _ORDER.index(source.kind) if isinstance(source, Rows) else len(_ORDER)


def _warn_of_a_late_catalogue(tables: list[Rows]) -> None:
    kinds = [each.kind for each in tables]
    if "interactions" in kinds and "items" in kinds and kinds.index("interactions") < kinds.index("items"):
        name = printable(tables[kinds.index("items")].table.name)
        logger.warning(
            "%s comes after the interactions. To learn them with its features, name it first.", name
        )
