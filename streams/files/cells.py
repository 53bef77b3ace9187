"""Gives a table's cells their types. A column is read in one way from top to bottom."""

import ast
import contextlib
import logging
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from schemas.errors import UserError, printable
from schemas.times import format_time
from streams.files import dates, numbers
from streams.files.columns import header_key
from streams.files.layout import DecimalMark, Layout
from streams.files.table import TextTable

logger = logging.getLogger(__name__)

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "–", "—"}
# Leading zeros, or more digits than a quantity has, make a code.
_CODE = re.compile(r"0\d+|\d{16,}")
_FAILED_NUMBER = re.compile(r"(?i)[+-]?inf(inity)?|#(DIV/0!|VALUE!|REF!|NUM!|NAME\?|#+)")
# A column of numbers may have this share of other texts. They are mistakes in their rows, and don't make it text.
_STRAY_SHARE = 0.1
_QUOTED = re.compile("|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "'\""))
_YEAR = re.compile(r"(1[89]|20)\d\d")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


class Reading(NamedTuple):
    """A column's type, and the function that reads its cells."""

    name: str
    # Of a cell that is not empty. It raises ValueError, or gives None for "missing".
    read: Callable[[Any], Any]


class Cells:
    """Chooses how each column of a table is read."""

    def __init__(self, table: TextTable, layout: Layout, id_columns: Iterable[int]) -> None:
        self._table, self._layout, self._id_columns = table, layout, set(id_columns)

    def field(self, name: str, column: int) -> Callable[[Any], Any]:
        match name:
            case "time" | "published":
                return self._times(column)
            case "reward" | "position":
                return self._numbers(column)
            case "removed":
                return _boolean
            case "tags":
                # A column that is named for one tag has commas only as part of it.
                return self._lists(column, "" if header_key(self._table.headers[column]) == "tag" else ",;")
            case "embedding":
                return _embedding
            case "item_id" | "user_id" | "session_id" | "author_id" | "request_id":
                return self._ids(column)
        return _as_it_is

    def feature(self, column: int) -> Reading:
        table, separator = self._table, self._layout.list_separator
        if header_key(table.headers[column]) in map(header_key, self._layout.as_text):
            return Reading("text", lambda cell: cell if isinstance(cell, list) else str(cell))
        if table.delimiter is None:
            return Reading("as given", _as_it_is)
        texts = self._texts(column)
        if texts and all(text.lower() in _BOOLEANS for text in texts):
            return Reading("boolean", _boolean)
        others = [text for text in texts if not (numbers.is_number(text) or _FAILED_NUMBER.fullmatch(text))]
        if any(separator in text or _literal_list(text) for text in others):
            return Reading("list", self._lists(column, ""))
        if texts and len(others) <= len(texts) * _STRAY_SHARE and not any(map(_CODE.fullmatch, texts)):
            return Reading("number", self._numbers(column, "; if the column is text, name it with --text"))
        if 0 < len(others) <= len(texts) / 2:
            logger.warning("%s is no number, so the whole column is text.", self._place(column, others[0]))
        return Reading("text", _as_it_is)

    def _texts(self, column: int) -> dict[str, None]:
        """The column's different texts, in order, without those that say "missing"."""
        cells = dict.fromkeys(cell for cell in self._table.cells(column) if isinstance(cell, str))
        return {cell: None for cell in cells if cell.lower() not in _MISSING}

    def _place(self, column: int, text: str) -> str:
        table = self._table
        line = table.lines[table.cells(column).index(text)]
        return printable(f"{table.name}, line {line}: {table.headers[column]}: {text[:40]!r}")

    def _ids(self, column: int) -> Callable[[Any], Any]:
        # Data frames write the id 7 as 7.0 once its column has a gap.
        texts = self._texts(column)
        as_floats = self._table.delimiter is not None and all(
            re.fullmatch(r"\d+[.,]00?", text) for text in texts
        )

        def read(cell: Any) -> Any:
            if isinstance(cell, str) and _ROUNDED.fullmatch(cell):
                raise ValueError(f"{cell!r} was rounded by a spreadsheet; format the column as text")
            return re.sub(r"[.,]0+$", "", cell) if as_floats else cell

        return read

    def _lists(self, column: int, fallbacks: str) -> Callable[[Any], Any]:
        texts, separators = self._texts(column), (self._layout.list_separator, *fallbacks)
        separator = next((each for each in separators if any(each in text for text in texts)), separators[0])

        def read(cell: Any) -> Any:
            if isinstance(cell, list):
                return cell
            listed = _literal_list(str(cell))
            return (
                [each for part in str(cell).split(separator) if (each := part.strip())]
                if listed is None
                else listed
            )

        return read

    def _times(self, column: int) -> Callable[[Any], Any]:
        texts, order = self._texts(column), self._layout.date_order
        if order is None and (unsure := next(filter(dates.is_ambiguous, texts), None)):
            shown = dates.orders_shown(texts)
            if len(shown) != 1:
                raise UserError(
                    f"{self._place(column, unsure)} could have the day or the month first; "
                    "give --date-order dmy, mdy or ymd"
                )
            (order,) = shown
        given = (str(cell) for cell in self._table.cells(column) if cell is not None)
        day = "-01-01" if all(_YEAR.fullmatch(text) or text.lower() in _MISSING for text in given) else ""

        @lru_cache(4096)
        def read(text: str) -> str | None:
            return None if text.lower() in _MISSING else format_time(dates.read_time(text + day, order))

        return lambda cell: read(str(cell))

    def _numbers(self, column: int, advice: str = "") -> Callable[[Any], Any]:
        mark = self._layout.decimal or self._decimal_mark(column)

        def read(cell: Any) -> Any:
            if isinstance(cell, int | float):
                return cell
            text = str(cell).lower()
            number = _BOOLEANS[text] if text in _BOOLEANS else numbers.read_number(text, mark)
            if number is None and text not in _MISSING:
                raise ValueError(f"{str(cell)[:40]!r} is not a number with the decimal mark {mark!r}{advice}")
            return number

        return read

    def _decimal_mark(self, column: int) -> DecimalMark:
        texts = self._texts(column)
        shown = numbers.marks_shown(texts)
        unsure = next(filter(numbers.is_ambiguous, texts), None)
        if len(shown) > 1:
            unsure = next(text for text in texts if numbers.marks_shown([text]) == {","})
            raise UserError(
                f"{self._place(column, unsure)} has a decimal comma, and others a point; give --decimal"
            )
        if not shown and unsure:
            shown = self._marks_in_file
            # Programs that group thousands with points part their cells with semicolons.
            if "," not in unsure and self._table.delimiter != ";" and "," not in shown:
                return "."
            if len(shown) != 1:
                raise UserError(
                    f"{self._place(column, unsure)} could have decimals or thousands; give --decimal , or --decimal ."
                )
        return next(iter(shown), ".")

    @cached_property
    def _marks_in_file(self) -> set[DecimalMark]:
        columns = (
            self._texts(each) for each in range(len(self._table.headers)) if each not in self._id_columns
        )
        return {
            mark
            for texts in columns
            if all(map(numbers.is_number, texts))
            for mark in numbers.marks_shown(texts)
        }


def _as_it_is(cell: Any) -> Any:
    return cell


def _boolean(cell: Any) -> bool | None:
    text = str(cell).lower()
    value = {"1": True, "0": False, **_BOOLEANS}.get(text)
    if value is None and text not in _MISSING:
        raise ValueError(f"{str(cell)[:40]!r} is not true or false")
    return value


def _embedding(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    parts = cell.replace(",", ".").split("|") if "|" in cell else re.split(r"[\s,;]+", cell.strip("[]{} "))
    try:
        return [float(part) for part in parts]
    except ValueError:
        raise ValueError("is not a list of numbers, such as 0.1|0.2 or [0.1, 0.2]") from None


def _literal_list(text: str) -> list[Any] | None:
    """A list of text as JSON, Python or NumPy writes it, which is how a data frame saves one."""
    if text == "[]" or (text[:2] in ('["', "['") and text.endswith("]")):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            # NumPy writes no commas, and Python would take its entries for one.
            if not _QUOTED.sub("", text[1:-1]).replace(",", "").strip():
                return [ast.literal_eval(each) for each in _QUOTED.findall(text)]
    return None
