"""CSV and other delimited text as rows of cells, for users' files and public data sets alike."""

import csv
from collections.abc import Iterable, Iterator

from schemas import limits


class TextError(ValueError):
    """A fault at which reading has to stop, with its line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def text_lines(chunks: Iterable[bytes], encoding: str = "utf-8-sig") -> Iterator[str]:
    """The lines of chunks that each end at a line's end."""
    for number, line in enumerate((line for chunk in chunks for line in chunk.splitlines(keepends=True)), 1):
        try:
            yield line.decode(encoding)
        except UnicodeDecodeError:
            raise TextError(number, "is not UTF-8 text") from None


def split_rows(
    lines: Iterable[str], delimiter: str, *, quoted: bool = True, start: int = 0
) -> Iterator[tuple[slice, list[str]]]:
    """Each row's lines, as a slice that counts from `start`, and its cells without the spaces around them."""
    if not quoted or len(delimiter) > 1:
        for at, line in enumerate(lines, start):
            yield slice(at, at + 1), [cell.strip() for cell in line.split(delimiter)]
        return
    csv.field_size_limit(limits.RECORD_BYTES)
    reader, at = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), start
    try:
        for cells in reader:
            yield slice(at, at := start + reader.line_num), [cell.strip() for cell in cells]
    except csv.Error as error:
        raise TextError(at + 1, str(error)) from None
