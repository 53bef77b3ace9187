"""Python's, NumPy's and data frames' values as those of JSON. None of those libraries is imported."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from schemas import limits
from streams.api.results import BadInput


def plain(value: Any, field: str = "", depth: int = 0) -> Any:
    """The value as JSON has it. Every mark for "missing" other than None becomes NaN.

    It raises a ValueError that begins with the field.
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    if depth > limits.NESTING:
        raise ValueError(f"{field:.80}: is nested more than {limits.NESTING} levels deep")
    if type(value).__name__ in ("NAType", "NaTType"):
        return math.nan
    if hasattr(value, "dtype") and getattr(value, "ndim", 1) == 0:
        return plain(_from_numpy(value), field, depth + 1)
    match value:
        case Enum():
            return plain(value.value, field, depth + 1)
        case str() | UUID() | PurePath():
            return str(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal() | int() | float():
            return int(value) if math.isfinite(value) and value == int(value) else float(value)
        case BaseModel():
            given = value.model_dump(mode="json", exclude_unset=True, by_alias=True)
            return given | {"type": value.type} if hasattr(value, "type") else given
        case Mapping():
            prefix = f"{field}." if field else ""
            return {str(key): plain(each, f"{prefix}{key}", depth + 1) for key, each in value.items()}
        case Iterable() if not isinstance(value, bytes | bytearray) and not is_frame(value):
            entries = [plain(each, field, depth + 1) for each in value]
            # A set's order differs from run to run.
            return sorted(entries, key=repr) if isinstance(value, Set) else entries
    raise ValueError(f"{field:.80}: a {type(value).__name__} is not text, a number, a time or a list")


def to_json(value: Any) -> bytes:
    """NaN and lone surrogates go through, so that whoever reads the event can name their field."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def is_frame(value: object) -> bool:
    return any(
        each.__name__ in ("DataFrame", "LazyFrame") and each.__module__.startswith(("pandas", "polars"))
        for each in type(value).__mro__
    )


def frame_rows(frame: Any) -> Iterator[Mapping[Any, Any]]:
    """The rows of a pandas or polars frame. A named index counts among the columns."""
    if not hasattr(frame, "itertuples"):
        yield from frame.lazy().collect().iter_rows(named=True)
        return
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=levels)
    if twice := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise BadInput(f"the frame has two columns named {twice[0]!r}; rename or drop one")
    for row in frame.itertuples(index=False, name=None):
        yield dict(zip(frame.columns, row, strict=True))


def without_gaps(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of plain values, less its empty cells. In an event, None would clear a field."""
    return {
        name: without_gaps(cell) if isinstance(cell, dict) else cell
        for name, cell in row.items()
        if cell is not None and not (isinstance(cell, float) and math.isnan(cell))
    }


def _from_numpy(scalar: Any) -> Any:
    unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(scalar.dtype.kind)
    if unit is None:
        return scalar.item()
    # At nanoseconds `item` gives a bare integer, and for NaT it gives None.
    moment = scalar.astype(unit).item()
    return math.nan if moment is None else moment
