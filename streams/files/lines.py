"""A file's lines, and JSON Lines as records."""

import codecs
import gzip
import itertools
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from schemas import limits
from schemas.errors import UserError
from schemas.records import Record

STANDARD_INPUT = Path("-")
# A line between a record's limit and this one is still kept whole, as a dead letter.
_LONGEST_LINE = 64 * limits.RECORD_BYTES
_ARRAY = re.compile(rb"\[\s*(\{.*)?", re.DOTALL)
_FIELD = re.compile(rb'"[^"]*"\s*:')


class Line(NamedTuple):
    """A line of a file, with its number."""

    number: int
    data: bytes  # with its ending

    @property
    def content(self) -> bytes:
        return self.data.removeprefix(codecs.BOM_UTF8).strip()


def name_of(path: Path) -> str:
    # A name that is not UTF-8 could not be stored.
    return "<stdin>" if path == STANDARD_INPUT else str(path).encode(errors="replace").decode()


def read_lines(path: Path) -> Iterator[Line]:
    name = name_of(path)
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else opened(path, "rb") as file:
            for number, data in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
                if number == 1 and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise not_utf8(name, 1)
                if len(data) == _LONGEST_LINE:
                    raise UserError(
                        f"{name}, line {number}: has over {_LONGEST_LINE:,} bytes, and the limit is "
                        f"{limits.RECORD_BYTES:,}; write one event a line"
                    )
                yield Line(number, data)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def not_utf8(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: is not UTF-8 text; save the file as UTF-8")


def peek(lines: Iterator[Line]) -> tuple[bytes, Iterator[Line]]:
    """The first line that is not blank, and all of the lines again."""
    head = []
    for line in lines:
        head.append(line)
        if line.content:
            break
    return head[-1].content if head else b"", itertools.chain(head, lines)


def json_records(name: str, lines: Iterator[Line]) -> Iterator[Record]:
    """One for each line that is not blank."""
    filled = (line for line in lines if line.content)
    head = list(itertools.islice(filled, 1))
    # The next line is waited for only after one that is no event, so that a pipe answers each line at once.
    if head and not (head[0].content.startswith(b"{") and head[0].content.endswith(b"}")):
        head += itertools.islice(filled, 1)
        _refuse_json_document(name, head)
    for line in itertools.chain(head, filled):
        yield Record(name, None, line.number, line.data.rstrip(b"\r\n"))


def _refuse_json_document(name: str, head: list[Line]) -> None:
    first, second = head[0].content, head[1].content if len(head) > 1 else b""
    if _ARRAY.fullmatch(first) and not (second and first.endswith(b"]")):
        form, expression = "a JSON array", "'.[]'"
    elif first.startswith(b"{") and _FIELD.match(second):
        form, expression = "JSON that spans several lines", "."
    else:
        return
    raise UserError(
        f"{name}, line {head[0].number}: this is {form}, and JSON Lines has one event a line; "
        f"convert it with `jq -c {expression}`"
    )
