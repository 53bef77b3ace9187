"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal

from streams.files.layout import DecimalMark

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}|\d+)(?:\{mark}\d*)?|\{mark}\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_SIGNS = str.maketrans("−–", "--", "$€£¥₹₽₩₺₴₪")
_LETTER = re.compile(r"[a-df-zA-DF-Z]")
_LONGEST = 60
# R's, which is exact. A spreadsheet's has a capital E, and is rounded.
_POWER = re.compile(r"[1-9](?:[.,]\d{1,14})?e\+(?:0\d|1[0-4])")


def read_number(text: str, mark: DecimalMark) -> int | float | None:
    """None for what is no number. A currency sign is dropped, and 15% is 0.15."""
    if len(text) > _LONGEST:
        return None
    if text.isdecimal():
        return int(text)
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS).strip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    digits = text.removesuffix("%").strip()
    if not _FORMS[mark].fullmatch(digits):
        return None
    number = float(re.sub(rf"[^\d\{mark}eE+-]", "", digits).replace(",", "."))
    if digits != text:
        number = float(f"{number / 100:.15g}")
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def spelled_out(text: str) -> str:
    """A round number in digits, where R has shortened it. Other text is as it was.

    >>> spelled_out("1e+05"), spelled_out("1.7e+09"), spelled_out("1e5")
    ('100000', '1700000000', '1e5')
    """
    return f"{Decimal(text.replace(',', '.')):f}" if _POWER.fullmatch(text) else text


def fitting_marks(text: str) -> list[DecimalMark]:
    """The decimal marks with which the text is a number. Both fit 12 and 1,234."""
    return [] if _LETTER.search(text) else [mark for mark in _MARKS if read_number(text, mark) is not None]
