"""A data set's tables, with faults that name the file and the line."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from itertools import tee

from pydantic import ValidationError

from infra.delimited import TextError, split_rows, text_lines
from schemas.errors import UserError, describe


@dataclass(frozen=True)
class Format:
    """How a publisher wrote a file."""

    separator: str
    encoding: str
    header: bool


def number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the {what} {text[:40]!r} is not a number")
    return value


def read_table(file: Traversable, form: Format, columns: Sequence[str], take: Callable[..., object]) -> None:
    """Calls `take` with each row's `columns`: found by name under a header, or else the first ones."""
    if not file.is_file():
        raise UserError(f"{file} is missing; give the whole data set, as it was published")
    where = slice(0, 1)
    try:
        with file.open("rb") as stream:
            lines, ahead = tee(text_lines(stream, form.encoding))
            # Only CSV is quoted, and a spreadsheet may have saved it again with its own separator.
            is_csv, first = form.separator == ",", next(filter(str.strip, ahead), "")
            del ahead
            separator = max(",;\t", key=first.count) if is_csv else form.separator
            rows = (row for row in split_rows(lines, separator, quoted=is_csv) if any(row[1]))
            where, header = next(rows, (where, [])) if form.header else (where, None)
            places = range(len(columns)) if header is None else _places(header, columns, separator)
            width = max(places) + 1
            for where, cells in rows:  # noqa: B007
                if len(cells) < width:
                    raise ValueError(f"has {len(cells)} of {width} fields, split at {separator!r}")
                if header and any(cells[len(header) :]):
                    raise ValueError(f"has {len(cells)} fields, and the header has {len(header)}")
                take(*[cells[place] for place in places])
    except ValueError as error:
        line = error.line if isinstance(error, TextError) else where.start + 1
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise UserError(
            f"{file}, line {line}: {cause}; correct it, or use the file as it was published"
        ) from None


def _places(header: list[str], columns: Sequence[str], separator: str) -> list[int]:
    """A column may have several names, parted by `|`."""
    names, places = [name.lower() for name in header], []
    for column in columns:
        found = [names.index(name) for name in column.lower().split("|") if name in names]
        if not found:
            raise ValueError(f"has no column {column.split('|')[0]!r} in a header split at {separator!r}")
        places.append(found[0])
    return places
