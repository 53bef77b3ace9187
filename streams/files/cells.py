"""Gives a table's cells their types. A column is read in one way from top to bottom."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from schemas.errors import UserError, printable
from schemas.fields import quoted_quantity
from schemas.times import format_time
from streams.files import dates, lists, numbers
from streams.files.columns import header_key
from streams.files.layout import DecimalMark, Layout
from streams.files.profile import BOOLEANS, MISSING, ColumnProfile
from streams.files.table import Table

logger = logging.getLogger(__name__)

_LETTERS = {"t": True, "f": False}
# As databases and data frames print an empty cell. Unlike "NA" and "None", these are nobody's words.
_NULLS = {"\\N", "NULL", "NaN", "nan", "NaT", "<NA>", "<nil>", "#N/A"}
# A column of numbers may have this share of other texts. They are mistakes in their rows, and don't make it text.
_STRAY_SHARE = 0.1
_TEXT_ADVICE = "; if the column is text, name it with --text"
_LABELS = ("id", "code", "zip", "version", "size")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")

# Of a cell that is not empty. It raises ValueError, or gives None for "missing".
Reader = Callable[[Any], Any]


class Reading(NamedTuple):
    """A column's type, and the function that reads its cells."""

    name: str
    read: Reader


class Cells:
    """Chooses how each column of a table is read."""

    def __init__(self, table: Table, layout: Layout, id_columns: Iterable[int]) -> None:
        self._table, self._layout, self._id_columns = table, layout, set(id_columns)

    def field(self, name: str, column: int) -> Reader:
        profile = self._table.profiles[column]
        match name:
            case "time" | "published":
                return self._times(profile)
            case "reward":
                return self._numbers(profile)
            case "position":
                return self._positions(column)
            case "removed":
                return _boolean
            case "tags":
                # A column that is named for one tag has commas only as part of it.
                return self._lists(profile, "" if header_key(self._table.headers[column]) == "tag" else ",;")
            case "embedding":
                return _embedding
            case "item_id" | "user_id" | "session_id" | "author_id" | "request_id":
                return self._ids(profile)
            case "title":
                return lambda cell: None if cell == "\\N" else cell
        return _text

    def feature(self, name: str, column: int) -> Reading:
        table, layout, profile = self._table, self._layout, self._table.profiles[column]
        key = header_key(table.headers[column])
        if key in map(header_key, layout.as_text):
            return Reading("text", lambda cell: _kept_as_text(name, cell))
        if key in map(header_key, layout.as_numbers):
            return Reading("number", self._numbers(profile))
        if table.format != "json" and (profile.has_separated_lists or _is_of_lists(profile)):
            return Reading("list", self._lists(profile, ""))
        if table.format != "delimited":
            return self._typed_feature(name, profile)
        if profile.texts and (
            profile.booleans == profile.texts or profile.letters_t_and_f == profile.texts == 2
        ):
            return Reading("boolean", _boolean)
        if profile.texts and profile.others <= profile.texts * _STRAY_SHARE and not profile.has_codes:
            return Reading("number", self._numbers(profile, _TEXT_ADVICE))
        if 0 < profile.others <= profile.texts / 2 and not profile.has_codes:
            logger.warning("%s is no number, so the whole column is text.", profile.first_other)
        return Reading("text", _text)

    def _typed_feature(self, name: str, profile: ColumnProfile) -> Reading:
        """Where numbers could have been written as such, digits in quotes may be postcodes or versions."""
        is_label = profile.has_codes or header_key(name).endswith(_LABELS)
        if profile.texts and profile.numbers == profile.texts and not is_label:
            has_fractions = profile.marks or profile.unsure_number
            if has_fractions or profile.has_typed_numbers or quoted_quantity(name, "1"):
                return Reading("number", self._numbers(profile, _TEXT_ADVICE))
            message = f"{self._table.name}: {name} has digits in quotes, which are kept as text."
            logger.warning("%s If they are amounts, name it with --number.", printable(message))
        return Reading("as given", _without_nulls)

    def _ids(self, profile: ColumnProfile) -> Reader:
        is_text = self._table.format == "delimited"
        # Data frames write the id 7 as 7.0 once its column has a gap.
        as_floats = is_text and profile.whole_floats == profile.texts
        # R writes the id 100000 as 1e+05. Beside other text, that may be part of a hash.
        as_powers = is_text and not profile.others
        nulls = {"\\N"} if not is_text or profile.others else {*_NULLS, "null", "None", "NA"}

        def read(cell: Any) -> Any:
            if not isinstance(cell, str) or cell.isdecimal():
                return cell
            if _ROUNDED.fullmatch(cell):
                raise ValueError(f"{cell!r} was rounded by a spreadsheet; format the column as text")
            if as_powers and (digits := numbers.spelled_out(cell)) != cell:
                return digits
            return None if cell in nulls else re.sub(r"[.,]0+$", "", cell) if as_floats else cell

        return read

    def _positions(self, column: int) -> Reader:
        """Counted from 1, also where the column counts from 0."""
        table, read = self._table, self._numbers(self._table.profiles[column])
        counts = Counter(
            text for *_, row in table.rows() if (text := str(row[column]).removesuffix(".0")) in ("0", "1")
        )
        # Every slate has a first place, so fewer zeros than ones are mistakes in their rows.
        if not counts["0"] or counts["0"] < counts["1"]:
            return read
        logger.warning("%s: positions are taken to count from 0.", printable(table.name))
        return lambda cell: None if (position := read(cell)) is None else position + 1

    def _lists(self, profile: ColumnProfile, fallbacks: str) -> Reader:
        separators = self._layout.list_separator, *fallbacks
        separator = next((each for each in separators if each in profile.separators), separators[0])
        parse = lists.bracketed_list if _is_of_lists(profile) else lists.printed_list

        def read(cell: Any) -> Any:
            if isinstance(cell, list):
                return _without_nulls(cell)
            if (text := str(cell)) in _NULLS:
                return None
            listed = parse(text)
            return (
                [each for part in text.split(separator) if (each := part.strip())]
                if listed is None
                else listed
            )

        return read

    def _times(self, profile: ColumnProfile) -> Reader:
        order = self._layout.date_order
        if order is None and profile.unsure_date:
            if len(profile.orders) != 1:
                raise UserError(
                    f"{profile.unsure_date} could have the day or the month first; give --date-order dmy, mdy or ymd"
                )
            (order,) = profile.orders
        day = "" if profile.has_other_than_years else "-01-01"

        @lru_cache(4096)
        def read(text: str) -> str | None:
            return None if text.lower() in MISSING else format_time(dates.read_time(text + day, order))

        return lambda cell: read(str(cell))

    def _numbers(self, profile: ColumnProfile, advice: str = "") -> Reader:
        mark = self._layout.decimal or self._decimal_mark(profile)
        words = BOOLEANS if advice else BOOLEANS | _LETTERS

        def read(cell: Any) -> Any:
            if isinstance(cell, int | float):
                return cell
            text = str(cell).lower()
            number = words[text] if text in words else numbers.read_number(text, mark)
            if number is None and text not in MISSING:
                raise ValueError(f"{str(cell)[:40]!r} is not a number with the decimal mark {mark!r}{advice}")
            return number

        return read

    def _decimal_mark(self, profile: ColumnProfile) -> DecimalMark:
        shown, unsure = set(profile.marks), profile.unsure_number
        if len(shown) > 1:
            raise UserError(f"{profile.marks[',']} has a decimal comma, and others a point; give --decimal")
        if not shown and unsure:
            shown = {
                mark
                for column, each in enumerate(self._table.profiles)
                if column not in self._id_columns and each.numbers == each.texts
                for mark in each.marks
            }
            # Programs that group thousands with points part their cells with semicolons.
            if "," not in unsure.text and self._table.delimiter != ";" and "," not in shown:
                return "."
            if len(shown) != 1:
                raise UserError(f"{unsure} could have decimals or thousands; give --decimal , or --decimal .")
        return next(iter(shown), ".")


def _is_of_lists(profile: ColumnProfile) -> bool:
    return profile.has_printed_lists or (profile.has_bracketed_commas and profile.bracketed == profile.texts)


def _text(cell: Any) -> Any:
    return None if isinstance(cell, str) and cell in _NULLS else cell


def _without_nulls(cell: Any) -> Any:
    """Drops the empty entries from a list of texts. Among numbers that would shift the others."""
    if not isinstance(cell, list) or not any(isinstance(each, str) for each in cell):
        return cell
    return [each for each in cell if each is not None]


def _kept_as_text(name: str, cell: Any) -> Any:
    if isinstance(cell, list):
        return _without_nulls(cell)
    # In an event, a list of one is the way to say that a price is a label. Models and filters take it for its entry.
    return str(cell) if quoted_quantity(name, str(cell)) is None else [str(cell)]


def _boolean(cell: Any) -> bool | None:
    text = str(cell).lower()
    value = {"1": True, "0": False, "1.0": True, "0.0": False, **BOOLEANS, **_LETTERS}.get(text)
    if value is None and text not in MISSING:
        raise ValueError(f"{str(cell)[:40]!r} is not true or false")
    return value


def _embedding(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return None if cell.lower() in MISSING else lists.embedding(cell)
