"""Lists as databases, data frames and programming languages print them."""

import ast
import contextlib
import json
import re
from typing import Any

ENDS = ("]", "}", ")")

_CALLS = r"c|array|np\.array|tensor|List|WrappedArray|ArraySeq|Vector|DenseVector|frozenset|set"
# NumPy and torch print their types after the entries.
_BRACKETS = re.compile(
    rf"(?s)(?:{_CALLS})\([\[{{](.*)[\]}}](?:,\s*(?:dtype|device|shape)=[^\[\]]*)?\)"
    rf"|(?:ARRAY)?\[(.*)\]|\{{(.*)\}}|(?:{_CALLS})\((.*)\)"
)
_NUMPY_SCALAR = re.compile(
    r"""np\.(?:str_|float\d+|u?int\d+)\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^()]*)\)"""
)
_QUOTED = r"""u?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"[+-]?(?:(?:0|[1-9]\d{0,17})(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_NULLS = ("None", "null", "NULL", "nan", "NaN", "NA", "nil")
# NumPy writes no commas.
_ENTRY = re.compile(rf"\s*(?:({_QUOTED})|({_NUMBER})|{'|'.join(_NULLS)})(?:\s*,|\s+|$)")
_BARE_ENTRY = re.compile(r"""\s*+(?:"((?:[^"\\]|\\.)*)"\s*|([^,"{}\[\]]*))(?:,|$)""")
# DuckDB quotes only the entries that need it.
_DUCKDB_ENTRY = re.compile(r"\s*+'((?:[^'\\]|\\.)*)'(?:,|$)")


def printed_list(text: str) -> list[Any] | None:
    """A list whose entries are quoted or are numbers, which is a list whatever stands in its column.

    >>> printed_list("['Drama' 'Sci-Fi']"), printed_list("c(1, 2.5)"), printed_list("[Deluxe]")
    (['Drama', 'Sci-Fi'], [1, 2.5], None)
    """
    if text in ("character(0)", "numeric(0)", "integer(0)"):
        return []
    is_tuple = text.startswith(("('", '("')) and text.endswith(")") and "," in text
    inside = text[1:-1] if is_tuple else _inside(text)
    if inside is None or text == "{}":
        return None
    inside, at, entries = _NUMPY_SCALAR.sub(r"\1", inside).strip(), 0, list[Any]()
    while at < len(inside):
        if not (found := _ENTRY.match(inside, at)):
            return None
        at = found.end()
        if found[1]:
            if (entry := _unquoted(found[1])) is None:
                return None
            entries.append(entry)
        elif found[2]:
            entries.append(int(found[2]) if found[2].lstrip("+-").isdecimal() else float(found[2]))
    # [1] alone is as likely a footnote, so the rest of the column decides.
    return None if len(entries) == 1 and not isinstance(entries[0], str) else entries


def bracketed_list(text: str) -> list[Any] | None:
    """Also a list of bare words, as Postgres, Spark, DuckDB and Java print one. It might be text in brackets.

    >>> bracketed_list('{Drama,"Sci, Fi",NULL}'), bracketed_list("[Drama, Sci-Fi]"), bracketed_list('{"a": 1}')
    (['Drama', 'Sci, Fi'], ['Drama', 'Sci-Fi'], None)
    """
    if (printed := printed_list(text)) is not None:
        return printed
    if (inside := _inside(text)) is None:
        return None
    if re.fullmatch(_NUMBER, inside := inside.strip()):
        return [int(inside) if inside.lstrip("+-").isdecimal() else float(inside)]
    at, entries = 0, []
    while at < len(inside):
        found = _DUCKDB_ENTRY.match(inside, at) if text.startswith("[") else None
        if not (found := found or _BARE_ENTRY.match(inside, at)) or (
            found[1] is None and found[2].startswith("'") and "':" in found[2]
        ):
            return None
        at = found.end()
        if found[1] is not None:
            entries.append(re.sub(r"\\(.)", r"\1", found[1]))
        elif (entry := found[2].strip()) and entry not in _NULLS:
            entries.append(entry)
    return entries


def embedding(text: str) -> list[float]:
    """Raises ValueError."""
    if "..." in text:
        raise ValueError("was cut short with ... as it was printed; save it as a list, or in Parquet")
    inside = _NUMPY_SCALAR.sub(r"\1", _inside(text) or text).strip("[]{}() \n")
    parts = inside.replace(",", ".").split("|") if "|" in inside else re.split(r"[\s,;]+", inside)
    try:
        return [float(part) for part in parts if inside]
    except ValueError:
        raise ValueError("is not a list of numbers, such as 0.1|0.2 or [0.1, 0.2]") from None


def _inside(text: str) -> str | None:
    found = _BRACKETS.fullmatch(text)
    return found and found[found.lastindex or 0]


def _unquoted(entry: str) -> str | None:
    if "\\" not in entry:
        return entry.removeprefix("u")[1:-1]
    # JSON and Python escape in different ways what lies past U+FFFF.
    with contextlib.suppress(ValueError):
        return str(json.loads(entry))
    with contextlib.suppress(ValueError, SyntaxError):
        return str(ast.literal_eval(entry))
    return None
