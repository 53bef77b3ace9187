"""Which column gives which field."""

import re
import unicodedata
from typing import NamedTuple

from schemas.errors import UserError
from streams.files.layout import FEATURE, FIELDS, Layout, RowKind

# Headers that are taken for a field without an option, after the field's own name.
_ALIASES = {
    "time": ("timestamp",),
    "published": ("published_at",),
    "reward": ("clicked", "click", "rating", "stars"),
    "image": ("image_url",),
    "user_id": ("visitor_id",),
    "action": ("event_type", "event"),
}
# RecBole's files give each column's type in its header.
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_SEPARATORS = re.compile(r"[\s_.\-\ufeff]+")


class Columns(NamedTuple):
    """What a table's rows are, and the column of each field and feature."""

    kind: RowKind
    fields: dict[str, int]
    features: dict[str, int]
    unused: list[str]


def header_key(header: str) -> str:
    """The same for "Item ID", "itemId" and "item_id"."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", _RECBOLE_TYPE.sub("", header)).casefold())


def id_headers(layout: Layout) -> set[str]:
    return {key for field in ("item_id", "user_id") for key in _keys(field, layout)} | {"id"}


def assign_columns(where: str, headers: list[str], layout: Layout, *, is_json: bool) -> Columns:
    """`where` names the file and the header's line."""
    keys = [header_key(header) for header in headers]
    ignored = {header_key(header) for header in layout.ignored}
    free = {key: column for column, key in enumerate(keys) if key and key not in ignored}
    for column, key in enumerate(keys):
        if free.get(key, column) != column:
            raise UserError(f"{where}: two columns are named {headers[column]!r}; rename one")
    named = {
        field: free[key] for field, header in layout.columns.items() if (key := header_key(header)) in free
    }
    free = {key: column for key, column in free.items() if column not in named.values()}

    def find(field: str) -> int | None:
        return named.get(field, next((free[key] for key in _keys(field, layout) if key in free), None))

    present = {field for field in FIELDS["interactions"] if find(field) is not None}
    kind = layout.kind or _kind(where, present, has_tag="tag" in free)
    fields = {field: found for field in FIELDS[kind] if (found := find(field)) is not None}
    if kind in ("items", "users") and "id" in free:
        fields.setdefault(FIELDS[kind][0], free["id"])
    if kind == "tags" and "tag" in free:
        fields.setdefault("tags", free["tag"])
    required = FIELDS[kind][: FIELDS[kind].index("time")]
    for field in (
        ("user_id", *required) if kind == "interactions" and "session_id" not in fields else required
    ):
        if field not in fields:
            raise UserError(
                f"{where}: {kind} need a column for {field}; name it with --column {field}=HEADER"
            )
    renamed = {
        column: name.removeprefix(FEATURE) for name, column in named.items() if name.startswith(FEATURE)
    }
    rest = [
        column
        for column, key in enumerate(keys)
        if key and key not in ignored and column not in fields.values()
    ]
    if kind in ("interactions", "tags"):
        return Columns(kind, fields, {}, [headers[column] for column in rest])
    features = {renamed.get(column) or _feature_name(headers[column], is_json): column for column in rest}
    return Columns(kind, fields, features, [])


def _keys(field: str, layout: Layout) -> list[str]:
    names = [layout.columns[field]] if field in layout.columns else []
    return [header_key(name) for name in (*names, field, *_ALIASES.get(field, ()))]


def _kind(where: str, fields: set[str], *, has_tag: bool) -> RowKind:
    if not fields & {"item_id", "user_id"}:
        raise UserError(
            f"{where}: there is no item_id or user_id; name it with --column item_id=HEADER, "
            "or give --as items or --as users for a column named id"
        )
    if "item_id" not in fields:
        return "users"
    if has_tag and fields <= {"user_id", "item_id", "time"} and "user_id" in fields:
        return "tags"
    return "interactions" if "user_id" in fields or {"session_id", "time"} <= fields else "items"


def _feature_name(header: str, is_json: bool) -> str:
    if is_json:
        return header.removeprefix(FEATURE)
    return "_".join(unicodedata.normalize("NFC", _RECBOLE_TYPE.sub("", header)).lower().split()).removeprefix(
        FEATURE
    )
