"""What the options say about files of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

RowKind = Literal["items", "users", "interactions", "tags"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]

# The fields that a row of each kind can give. The first ones, up to `time`, are required.
FIELDS: dict[RowKind, tuple[str, ...]] = {
    "items": ("item_id", "time", "published", "title", "author_id", "tags", "image", "embedding", "removed"),
    "users": ("user_id", "time", "removed"),
    "interactions": (
        "item_id",
        "time",
        "user_id",
        "session_id",
        "reward",
        "action",
        "request_id",
        "position",
    ),
    "tags": ("user_id", "item_id", "tags", "time", "reward", "removed"),
}
FEATURE = "features."


@dataclass(frozen=True)
class Layout:
    """How to read files of rows."""

    kind: RowKind | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # a field, or features.NAME, to its header
    ignored: tuple[str, ...] = ()
    as_text: tuple[str, ...] = ()
    list_separator: str = "|"
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    liked_from: float | None = None
    negatives: int | None = None  # with any number, past interactions are impressions
    header: tuple[str, ...] = ()  # for files that have none

    @property
    def names_rows(self) -> bool:
        return bool(self.kind or self.columns or self.header)
