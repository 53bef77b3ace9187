"""Dates as people write them."""

import re
import unicodedata

from dateutil import parser

from schemas.times import parse_time
from streams.files.layout import DateOrder
from streams.files.numbers import spelled_out

# After Oracle's 14-MAR-25 comes a time of day with points.
_NUMERIC = re.compile(
    r"(?<![\d:./-])(?<![A-Za-z]-\d\d )(?<![A-Za-z]-\d{4} )(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])\.?"
)
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d{1,2}) ?[月월] ?(\d{1,2}) ?[日일]")
_DECIMAL_COMMA = re.compile(r"^(\d+),(\d+)$")
# Year to minute. As epoch milliseconds these would be some days of 1976.
_TO_THE_MINUTE = re.compile(r"(199|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])[0-5]\d")
# Spreadsheets count days from 1900. These are 1954 to 2119, and as epoch seconds one day of 1970.
_DAY_NUMBERS = (20_000, 80_000)


def order_shown(text: str) -> DateOrder | None:
    """The order of a date that can be read in one way only."""
    if found := _NUMERIC.search(text):
        first, second = int(found[1]), int(found[3])
        if first <= 12 < second <= 31:
            return "mdy"
        # Points stand between day and month in that order wherever they are usual.
        if second <= 12 and (12 < first <= 31 or found[2] == ".") and len(found[4]) == 4:
            return "dmy"
    return None


def is_ambiguous(text: str) -> bool:
    """As 01/02/2025 and 25/01/02 are."""
    found = _NUMERIC.search(text)
    return found is not None and (found[1] != found[3] or len(found[4]) == 2)


def read_time(given: str, order: DateOrder | None) -> float:
    """Epoch seconds. A time without a zone is UTC. Raises ValueError."""
    text = (
        given
        if given.isdecimal()
        else _DECIMAL_COMMA.sub(r"\1.\2", unicodedata.normalize("NFKC", spelled_out(given)))
    )
    try:
        seconds = parse_time(f"{text}00" if _TO_THE_MINUTE.fullmatch(text) else text)
    except ValueError:
        try:
            return parse_time(_year_first(text, order))
        except ValueError:
            raise ValueError(
                f"{given[:40]!r} is not a date; write one such as 2025-03-01 12:00:00+01:00"
            ) from None
    if _DAY_NUMBERS[0] <= seconds <= _DAY_NUMBERS[1] and re.fullmatch(r"[\d.]+", text):
        raise ValueError(f"{given!r} looks like a spreadsheet's day number; format the column as dates")
    return seconds


def _year_first(text: str, order: DateOrder | None) -> str:
    def reordered(found: re.Match[str]) -> str:
        parts = dict(zip(order or "dmy", found.group(1, 3, 4), strict=True))
        year = parts["y"] if len(parts["y"]) == 4 else parser.parserinfo().convertyear(int(parts["y"]))
        return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"

    return _EAST_ASIAN.sub(r"\1-\2-\3 ", _NUMERIC.sub(reordered, text))
