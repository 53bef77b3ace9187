"""`export`, from the topics to a Parquet file."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from schemas.config import Config
from schemas.errors import UserError
from schemas.extras import needing_extra
from schemas.progress import Progress
from streams.files.formats.parquet import PARQUET_SUFFIXES
from streams.files.scratch import scratch_database
from streams.offline.export.impressions import Impressions, Row
from streams.servers import connect

# A row group is in memory whole, and ends at about this many values.
_GROUP_VALUES = 500_000
_ROW_VALUES = 20
_TIMES = ("time", "reward_time")


def export(
    config: Config, path: Path, span: tuple[float | None, float | None], progress: Progress
) -> dict[str, Any]:
    """What `export --json` prints. The file appears whole or not at all."""
    with needing_extra("parquet", "export"):
        import pyarrow
        from pyarrow import parquet
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"cannot write {path}: name a file in a folder that exists")
    if path.suffix.lower() not in ("", *PARQUET_SUFFIXES):
        raise UserError(f"cannot write {path}: the export is Parquet; name it {path.stem}.parquet")
    since, until = -math.inf if span[0] is None else span[0], math.inf if span[1] is None else span[1]
    schema, unfinished = _schema(pyarrow), path.with_name(f".{path.name}.{os.getpid()}")
    count, reward = 0, 0.0
    try:
        with connect(config) as servers, scratch_database() as scratch, unfinished.open("wb") as file:
            impressions = Impressions(servers, scratch, progress)
            with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
                for rows in _row_groups(impressions.slates(since, until)):
                    writer.write_table(pyarrow.Table.from_pylist(rows, schema))
                    count, reward = count + len(rows), reward + sum(row["reward"] for row in rows)
        unfinished.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        unfinished.unlink(missing_ok=True)
    counts = {"decisions": impressions.decisions, "impressions": count, "reward": reward}
    return {"file": str(path), **counts, "left_out": dict(impressions.left_out)}


def _schema(pyarrow: Any) -> Any:
    text, number, time = pyarrow.string(), pyarrow.float64(), pyarrow.timestamp("us", "UTC")
    return pyarrow.schema(
        {
            "request_id": text,
            "time": time,
            "user_id": text,
            "session_id": text,
            "item_id": text,
            "position": pyarrow.int32(),
            "reward": number,
            "reward_time": time,
            "probability": number,
            "score": number,
            "explored": pyarrow.bool_(),
            "pinned": pyarrow.bool_(),
            "policy": text,
            "model_version": text,
            "placement": text,
            "context": text,
            "candidates": pyarrow.list_(text),
            "conditions": text,
        }
    )


def _row_groups(slates: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """With times in microseconds."""
    group, values = [], 0
    for rows in slates:
        group += [
            row | {name: round(row[name] * 1e6) for name in _TIMES if row[name] is not None} for row in rows
        ]
        values += _ROW_VALUES * len(rows) + len(rows[0]["candidates"] or ())
        if values >= _GROUP_VALUES:
            yield group
            group, values = [], 0
    if group:
        yield group
