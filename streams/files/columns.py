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
    "reward": ("clicked", "click", "rating"),
    "image": ("image_url",),
}
_SEPARATORS = re.compile(r"[\s_.\-\ufeff]+")


class Columns(NamedTuple):
    kind: RowKind
    fields: dict[str, int]
    features: dict[str, int]
    unused: list[str]


def header_key(header: str) -> str:
    """The same for "Item ID", "itemId" and "item_id"."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", header).casefold())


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

    kind = layout.kind or _kind(
        where, has_items=find("item_id") is not None, has_users=find("user_id") is not None
    )
    fields = {field: found for field in FIELDS[kind] if (found := find(field)) is not None}
    if kind != "interactions" and "id" in free:
        fields.setdefault(FIELDS[kind][0], free["id"])
    for field in FIELDS[kind][: FIELDS[kind].index("time")]:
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
    if kind == "interactions":
        return Columns(kind, fields, {}, [headers[column] for column in rest])
    features = {renamed.get(column) or _feature_name(headers[column], is_json): column for column in rest}
    return Columns(kind, fields, features, [])


def _keys(field: str, layout: Layout) -> list[str]:
    names = [layout.columns[field]] if field in layout.columns else []
    return [header_key(name) for name in (*names, field, *_ALIASES.get(field, ()))]


def _kind(where: str, *, has_items: bool, has_users: bool) -> RowKind:
    if not (has_items or has_users):
        raise UserError(
            f"{where}: there is no item_id or user_id; name it with --column item_id=HEADER, "
            "or give --as items or --as users for a column named id"
        )
    return "interactions" if has_items and has_users else "items" if has_items else "users"


def _feature_name(header: str, is_json: bool) -> str:
    if is_json:
        return header.removeprefix(FEATURE)
    return "_".join(unicodedata.normalize("NFC", header).lower().split()).removeprefix(FEATURE)
