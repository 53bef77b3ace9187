"""JSON Lines files as records."""

import codecs
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from schemas.errors import UserError
from schemas.records import Record

STANDARD_INPUT = Path("-")


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    """One record for each line that is not blank. No path, or "-", is standard input."""
    paths = list(paths) or [STANDARD_INPUT]
    for path in paths:
        if path != STANDARD_INPUT:
            _check_readable(path)
    for path in paths:
        if path == STANDARD_INPUT:
            yield from _lines("<stdin>", sys.stdin.buffer)
        else:
            with path.open("rb") as file:
                yield from _lines(str(path), file)


def _check_readable(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise UserError(
            f"cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}"
        )


def _lines(name: str, file: BinaryIO) -> Iterator[Record]:
    for number, line in enumerate(file, 1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield Record(name, None, number, line.rstrip(b"\r\n"))
