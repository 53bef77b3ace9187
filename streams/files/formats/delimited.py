"""CSV and its kin, as people save them."""

import codecs
import itertools
import logging
import re
from collections.abc import Iterator

from infra.delimited import TextError, split_rows, text_lines
from schemas import limits
from schemas.errors import UserError, printable
from schemas.records import Record
from streams.files.columns import header_key, id_headers, usual_id_headers
from streams.files.input_file import InputFile
from streams.files.layout import Layout
from streams.files.lines import LONGEST_LINE, too_long
from streams.files.table import Part, Row

logger = logging.getLogger(__name__)

_TOTALS = ("total", "totals", "grandtotal", "sum")
_DELIMITERS = (",", ";", "\t", "|", "::")
_HEADER_WITHIN = 50
# What psql, sqlcmd, mysql and Markdown put around a table: rules, and a count of its rows.
_FRAME = re.compile(r"(?=.*---)[-+|:,;\s]+|\(\d+ rows?( affected)?\)\s*")
_QUOTED = re.compile(r'"[^"]*"')
# All that R leaves outside quotes.
_BARE_IN_R = re.compile(r"(?:[-\d.,;:\s]|e[+-]|NA|NaN|Inf|TRUE|FALSE)*+")

# A row's first line, its cells, and the lines that it came from.
_Split = tuple[int, list[str | None], list[str]]


def delimited_part(file: InputFile, layout: Layout) -> Part:
    lines = _lines(file, layout.encoding)
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    pattern = layout.pattern_for(file.name)
    given = () if pattern is None else layout.headers[pattern]
    start, delimiter, has_header = _find_header(file.name, head, layout, given)
    rows = _split(file.name, itertools.chain(head[start:], lines), start, delimiter)
    headers = [cell or "" for cell in next(rows)[1]] if has_header else list(given)
    while not headers[-1]:
        headers.pop()
    if has_header and _is_from_r(head[start:]):
        rows = map(_without_na, rows)
        # write.table gives its column of row names no header.
        if all(
            len(_cells(line, delimiter)) == len(_cells(head[start], delimiter)) + 1
            for line in head[start + 1 :]
        ):
            headers.insert(0, "")
    return Part(
        file.name, "delimited", headers, _rows(file.name, headers, rows, delimiter), start + 1, delimiter
    )


def names_ids(first_line: bytes, layout: Layout) -> bool:
    """Whether a line is a header, in a file whose name does not say that it is a table."""
    wanted = id_headers(layout) | usual_id_headers()
    return bool(_header_delimiter(first_line.decode(layout.encoding, "replace").splitlines()[0], wanted))


def _is_from_r(head: list[str]) -> bool:
    """R quotes the header and every text, and nothing else."""
    return any('"' in line for line in head[1:]) and bool(
        _BARE_IN_R.fullmatch(_QUOTED.sub("", "".join(head)))
    )


def _without_na(row: _Split) -> _Split:
    """Without quotes, NA is R's empty cell."""
    line, cells, source = row
    if "NA" not in cells or any('"NA"' in each for each in source):
        return row
    return line, [None if cell == "NA" else cell for cell in cells], source


def _lines(file: InputFile, encoding: str) -> Iterator[str]:
    with file.open() as stream:
        try:
            for number, line in enumerate(text_lines(stream, encoding, LONGEST_LINE), 1):
                if len(line) >= LONGEST_LINE - 1:
                    raise too_long(file.name, number)
                yield line
        except TextError as error:
            is_wide = file.first_line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            raise UserError(
                f"{file.name}, line {error.line}: {error}; save the file as UTF-8, or name its encoding, "
                f"as in --encoding {'utf-16' if is_wide else 'latin-1'}"
            ) from None


def _rows(name: str, headers: list[str], rows: Iterator[_Split], delimiter: str) -> Iterator[Row | Record]:
    width, keys = len(headers), _keys([*headers])
    last: tuple[int, list[str | None]] | None = None
    is_cut = False
    for line, cells, source in rows:
        first = next(iter(cells), None) or ""
        if (
            not first.isdecimal()
            and (
                not any(cells)
                or source[0].startswith("```")
                or _FRAME.fullmatch(source[0])
                # Files that were joined end to end repeat their header.
                or (header_key(first) == keys[0] and _keys(cells[:width]) == keys)
            )
        ):
            continue
        if any(cells[width:]):
            fault = (
                f"the row has {len(cells)} cells and the header {width}; quote cells that hold {delimiter!r}"
            )
            yield Record(name, None, line, "".join(source).rstrip().encode(), fault=fault)
            continue
        if last:
            yield last
        last = line, cells[:width] + [None] * (width - len(cells))
        is_cut = len(cells) < width and not source[-1].endswith(("\n", "\r"))
    if last and header_key(last[1][0] or "") in _TOTALS:
        logger.warning("%s, line %d: left out as a row of totals.", printable(name), last[0])
    elif last:
        if is_cut:
            logger.warning(
                "%s, line %d: the file ends within this row. Was it cut off?", printable(name), last[0]
            )
        yield last


def _keys(cells: list[str | None]) -> list[str]:
    return [header_key(cell or "") for cell in cells]


def _find_header(name: str, head: list[str], layout: Layout, given: tuple[str, ...]) -> tuple[int, str, bool]:
    """Where the table starts, its delimiter, and whether it starts with a header.

    The header is the first line that names a column of ids.
    """
    # Where a header was given, a word such as "user" is more likely to be a cell.
    usual = {key for key in usual_id_headers() if key.endswith("id") or not given}
    for wanted in id_headers(layout), usual:
        for start, line in enumerate(head):
            if delimiter := _header_delimiter(line, wanted):
                return start, delimiter, True
    if given:
        start, line = next(((at, line) for at, line in enumerate(head) if line.strip()), (0, ""))
        # A list in one cell may happen to have as many entries, so the other lines have a say, and | the last.
        fitting = [
            each for each in sorted(_DELIMITERS, key="|".__eq__) if len(_cells(line, each)) == len(given)
        ]
        if fitting:
            return (
                start,
                max(fitting, key=lambda each: sum(len(_cells(row, each)) == len(given) for row in head)),
                False,
            )
        raise UserError(
            f"{name}, line {start + 1}: --header names {len(given)} columns, and no delimiter gives as many"
        )
    readings = ((at, _cells(line, each)) for at, line in enumerate(head) for each in _DELIMITERS)
    start, cells = max(readings, key=lambda reading: len(reading[1]), default=(0, []))
    raise UserError(
        f"{name}, line {start + 1}: no column of ids among {', '.join(repr(cell[:40]) for cell in cells[:12])}; "
        "name it, as in --column item_id=HEADER or --column user_id=HEADER; "
        "where the file has no header, give one, as in --header user_id,item_id,time"
    )


def _header_delimiter(line: str, wanted: set[str]) -> str | None:
    """Of the delimiters that bring out a wanted header, the one that parts the line most."""
    readings = {each: _cells(line, each) for each in _DELIMITERS}
    named = [each for each, cells in readings.items() if not wanted.isdisjoint(map(header_key, cells))]
    return max(named, key=lambda each: len(readings[each]), default=None)


def _cells(line: str, delimiter: str) -> list[str]:
    """Of one line, which may be a title and no row at all."""
    try:
        return next(split_rows([line], delimiter))[1]
    except TextError:
        return next(split_rows([line], delimiter, quoted=False))[1]


def _split(name: str, lines: Iterator[str], start: int, delimiter: str) -> Iterator[_Split]:
    lines, again = itertools.tee(lines)
    try:
        for span, cells in split_rows(lines, delimiter, start=start):
            source = list(itertools.islice(again, span.stop - span.start))
            yield span.start + 1, [cell.replace("\r\n", "\n") or None for cell in cells], source
    except TextError as error:
        cause = (
            f"a cell has over {limits.RECORD_BYTES:,} characters, or a quote is never closed"
            if "field limit" in str(error)
            else 'a quote is not closed at the end of its cell; write a quote inside one as ""'
        )
        if '\\"' in next(again, ""):
            cause += ", and not as \\\". Spark does so with the option escape='\"'"
        raise UserError(f"{name}, line {error.line}: {cause}") from None
