"""Parquet files, read by pyarrow, with their values as JSON has them."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from schemas.errors import UserError
from schemas.events import INPUT_TYPES
from schemas.extras import needing_extra
from schemas.records import Record
from streams.files.input_file import InputFile
from streams.files.lines import json_record
from streams.files.table import Part, flattened

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_BATCH_ROWS = 2000
_BUFFER_BYTES = 2**20


def is_parquet(file: InputFile) -> bool:
    # Athena and Hive give their files no suffix.
    return file.suffix in PARQUET_SUFFIXES or file.first_line.startswith(b"PAR1\x15")


def parquet_source(file: InputFile) -> Part | Iterator[Record]:
    """Events where a column `type` says so, and otherwise a table."""
    with _opened(file) as parquet:
        names = *_counted_index(parquet), *parquet.schema_arrow.names
        headers = [name for name in names if not name.startswith("__index_level_")]
        are_events = (
            "type" in headers
            and parquet.metadata.num_rows
            and all(
                str(name) in INPUT_TYPES
                for batch in parquet.iter_batches(columns=["type"], use_threads=False)
                for name in set(map(str, batch.column(0).to_pylist()))
            )
        )
    if len(set(headers)) < len(headers):
        raise UserError(f"{file.name}: two columns are named {max(headers, key=headers.count)!r}; rename one")
    rows = enumerate(parquet_rows(file), 1)
    if are_events:
        return (json_record(file.name, number, _without_gaps(row)) for number, row in rows)
    flat = ((number, dict(flattened({name: row[name] for name in headers}))) for number, row in rows)
    head = list(itertools.islice(flat, 1))
    return Part(file.name, "parquet", [*head[0][1]] if head else headers, itertools.chain(head, flat))


def parquet_rows(file: InputFile) -> Iterator[dict[str, Any]]:
    """A batch is in memory at a time. A missing value is None."""
    with _opened(file) as parquet:
        total, done, told = parquet.metadata.num_rows, 0, 0
        index = _counted_index(parquet)
        for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
            names = *index, *batch.schema.names
            columns = (
                *(each[done : done + len(batch)] for each in index.values()),
                *map(_values, batch.columns),
            )
            for cells in zip(*columns, strict=True):
                yield dict(zip(names, cells, strict=True))
            done += len(batch)
            file.on_read(file.size * done // total - told)
            told = file.size * done // total


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    with needing_extra("parquet", f"reading {file.name}"):
        import pyarrow
        from pyarrow import parquet
    if file.is_pipe:
        raise UserError(f"cannot read {file.name}: Parquet cannot come through a pipe; name the file")
    try:
        with file.path.open("rb") as stream:
            # Spark's old times would overflow as nanoseconds.
            yield parquet.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
    except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
        raise UserError(f"cannot read {file.name} as Parquet: {str(error).strip():.200}") from None


def _counted_index(parquet: Any) -> dict[str, range]:
    """A data frame's named index that counts in even steps. pandas saves its bounds, and no column."""
    schema = parquet.schema_arrow
    ranges = {
        str(each["name"]): range(each["start"], each["stop"], each["step"])
        for each in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(each, dict) and each.get("name") not in (None, *schema.names)
    }
    # A part of a partitioned frame may have the whole frame's bounds.
    return {name: each for name, each in ranges.items() if len(each) == parquet.metadata.num_rows}


def _values(column: Any) -> list[Any]:
    import pyarrow
    from pyarrow import types

    kind = column.type
    if types.is_timestamp(kind):
        # As text, which also holds the years that Python's own times cannot.
        utc = column.cast(pyarrow.timestamp("us"), safe=False).cast(pyarrow.string())
        return [text and f"{text.replace(' ', 'T').removesuffix('.000000')}Z" for text in utc.to_pylist()]
    if types.is_float32(kind):
        # Widened as it is, 0.1 would be 0.10000000149.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    return values if types.is_integer(kind) or types.is_string(kind) else list(map(_plain, values))


def _plain(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float():
            return value if value == value else None
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(name): _plain(each) for name, each in value.items()}
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return _from_bytes(value)
    return str(value)


def _from_bytes(value: bytes) -> str:
    """Some writers store text and UUIDs without saying so."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def _without_gaps(row: dict[str, Any]) -> dict[str, Any]:
    """In an event, null would clear a field."""
    return {
        name: _without_gaps(cell) if isinstance(cell, dict) else cell
        for name, cell in row.items()
        if cell is not None
    }
