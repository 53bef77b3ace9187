"""Dates as people write them."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from schemas.times import parse_time
from streams.files.layout import DateOrder

_NUMERIC = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])\.?")
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d{1,2}) ?[月월] ?(\d{1,2}) ?[日일]")
# The library reads GMT+2 as POSIX does, two hours behind. People mean ahead.
_ZONE_WORD = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")
# Spreadsheets count days from 1900. These are 1954 to 2119, and as epoch seconds one day of 1970.
_DAY_NUMBERS = (20_000, 80_000)
_LONGEST = 80


def orders_shown(texts: Iterable[str]) -> set[DateOrder]:
    """The orders of those dates that can be read in one way only."""
    shown: set[DateOrder] = set()
    for text in texts:
        if found := _NUMERIC.search(text):
            first, second = int(found[1]), int(found[3])
            if first <= 12 < second <= 31:
                shown.add("mdy")
            # Points stand between day and month in that order wherever they are usual.
            elif second <= 12 and (12 < first <= 31 or found[2] == ".") and len(found[4]) == 4:
                shown.add("dmy")
    return shown


def is_ambiguous(text: str) -> bool:
    """As 01/02/2025 and 25/01/02 are."""
    found = _NUMERIC.search(text)
    return found is not None and (found[1] != found[3] or len(found[4]) == 2)


def read_time(value: object, order: DateOrder | None) -> float:
    """Epoch seconds. A time without a zone is UTC. Raises ValueError."""
    if isinstance(value, str):
        value = re.sub(r"^(\d+),(\d+)$", r"\1.\2", unicodedata.normalize("NFKC", value))
    try:
        seconds = parse_time(value)
    except ValueError:
        if not isinstance(value, str):
            raise
        return parse_time(_read_date(value, order))
    if _DAY_NUMBERS[0] <= seconds <= _DAY_NUMBERS[1] and re.fullmatch(r"[\d.]+", str(value)):
        raise ValueError(f"{value!r} looks like a spreadsheet's day number; format the column as dates")
    return seconds


def _read_date(given: str, order: DateOrder | None) -> datetime:
    def year_first(found: re.Match[str]) -> str:
        parts = dict(zip(order or "dmy", found.group(1, 3, 4), strict=True))
        year = parts["y"] if len(parts["y"]) == 4 else parser.parserinfo().convertyear(int(parts["y"]))
        return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"

    text = _ZONE_WORD.sub("", _EAST_ASIAN.sub(r"\1-\2-\3 ", _NUMERIC.sub(year_first, given)))
    # The library would quietly swap a month past 12 with the day.
    if len(text) <= _LONGEST and not re.search(r"(?<!\d)\d{4}[./-](1[3-9]|[2-9]\d)[./-]", text):
        with contextlib.suppress(ValueError, OverflowError):
            # What the text leaves out comes from the default, so two defaults show whether it is a whole date.
            one, other = (
                parser.parse(text, default=datetime(*default), tzinfos=_zone)
                for default in ((2000, 1, 1), (2004, 3, 2))
            )
            if one == other:
                whole: datetime = one
                return whole
    raise ValueError(f"{given[:40]!r} is not a date; write one such as 2025-03-01 12:00:00+01:00")


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise ValueError("a zone's abbreviation has several meanings")
    return UTC
