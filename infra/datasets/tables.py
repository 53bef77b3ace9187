"""Delimited text files, with faults that name the file and the line."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from itertools import chain

from pydantic import ValidationError

from schemas.errors import UserError, describe


@dataclass(frozen=True)
class Format:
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


class DataFile:
    def __init__(self, file: Traversable, form: Format) -> None:
        self._file = file
        self._form = form
        self._line, self._separator = 0, form.separator

    def read(self, columns: Sequence[str], take: Callable[..., object]) -> None:
        """Calls `take` with each row's `columns`: found by name under a header, or else the first ones."""
        if not self._file.is_file():
            raise UserError(f"{self._file} is missing; give the whole data set, as it was published")
        with self._faults(), self._file.open("rb") as stream:
            rows = (row for row in self._split(self._decode(stream)) if "".join(row).strip())
            header = next(rows, []) if self._form.header else None
            places = range(len(columns)) if header is None else self._places(header, columns)
            width = max(places) + 1
            for row in rows:
                if len(row) < width:
                    raise ValueError(f"has {len(row)} of {width} fields, split at {self._separator!r}")
                if header and any(row[len(header) :]):
                    raise ValueError(f"has {len(row)} fields, and the header has {len(header)}")
                take(*[row[place].strip() for place in places])

    def _decode(self, stream: Iterable[bytes]) -> Iterator[str]:
        """Line by line, so that a byte that can't be decoded has a line's number."""
        lines = (line for chunk in stream for line in chunk.splitlines(keepends=True))
        for self._line, line in enumerate(lines, 1):
            yield line.decode(self._form.encoding)

    def _split(self, lines: Iterator[str]) -> Iterator[list[str]]:
        if self._form.separator == ",":
            # A spreadsheet may have saved it again, with its own separator.
            header = next(filter(str.strip, lines), "")
            self._separator = max(",;\t", key=header.count)
            return csv.reader(chain([header], lines), delimiter=self._separator, strict=True)
        # The other formats quote nothing, and their titles hold quotation marks.
        return (line.rstrip("\r\n").split(self._form.separator) for line in lines)

    def _places(self, header: list[str], columns: Sequence[str]) -> list[int]:
        names = [name.strip().lower() for name in header]
        places = []
        for column in columns:
            found = [names.index(name) for name in column.lower().split("|") if name in names]
            if not found:
                name, separator = column.split("|")[0], self._separator
                raise ValueError(f"has no column {name!r} in a header split at {separator!r}")
            places.append(found[0])
        return places

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, csv.Error) as error:
            if isinstance(error, UnicodeDecodeError):
                cause = "is not UTF-8"
            else:
                cause = describe(error) if isinstance(error, ValidationError) else str(error)
            where = f"{self._file}, line {max(self._line, 1)}"
            raise UserError(f"{where}: {cause}; correct it, or use the file as it was published") from None
