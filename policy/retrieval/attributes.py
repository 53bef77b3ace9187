"""The index of items' attributes, which says which rows pass a filter."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from policy.arrays import Floats, Rows, grown
from policy.retrieval import bitmaps
from policy.retrieval.bitmaps import Bitmap
from policy.retrieval.columns import Column
from schemas.errors import printable
from schemas.fields import FeatureValue
from schemas.filters import (
    AUTHOR,
    FEATURE,
    PUBLISHED,
    TAGS,
    AllOf,
    AnyOf,
    Condition,
    Filter,
    Not,
    OneOf,
    Test,
    field_of,
)
from schemas.log import Item
from schemas.tags import tag_key

logger = logging.getLogger(__name__)

_CACHED = 512  # conditions, each with a bit for every item
_JOURNAL = 1 << 16  # a cached condition that has missed more changes than this is tested afresh
_WARNINGS = 100
# A catalogue repeats its tags, and a decider indexes all of it to start.
_tag_key = lru_cache(1 << 14)(tag_key)


class AttributeIndex:
    """A column for each field, and the rows that meet each condition that was used of late.

    A condition that comes again costs only the items that changed in between.
    """

    def __init__(self, capacity: int) -> None:
        self.unknown_fields: set[str] = set()  # asked for while no item had them
        self._columns: dict[str, Column] = defaultdict(Column)
        self._version = 0  # counts the changes
        self._current = np.zeros(capacity, np.int64)  # each row's version
        self._journal = np.zeros(_JOURNAL, np.intp)  # the row of each recent version
        self._cache: OrderedDict[Condition, tuple[Bitmap, int]] = OrderedDict()

    def reserve(self, capacity: int) -> None:
        self._current = grown(self._current, capacity)

    def put(self, row: int, item: Item) -> None:
        self._version += 1
        self._current[row] = self._version
        self._journal[self._version % _JOURNAL] = row
        if not item.removed:
            for field, value in _attributes(item).items():
                self._columns[field].add(row, value, self._current, self._version)

    def passing(self, test: Test) -> Bitmap:
        """To be read only. Bits of rows that hold no live item mean nothing."""
        if isinstance(test, Not):
            return ~self.passing(test.test)
        if not isinstance(test, AllOf | AnyOf):
            return self._meeting(test)
        if not test.tests:
            return ~bitmaps.empty(len(self._current))
        combine = np.bitwise_and if isinstance(test, AllOf) else np.bitwise_or
        rows = self.passing(test.tests[0])
        for each in test.tests[1:]:
            rows = combine(rows, self.passing(each))
        return rows

    def values(self, name: str, rows: Rows) -> tuple[Rows, Floats]:
        """Each value that these rows have in a field: a place in `rows`, ascending, and the value's key.

        Equal values have equal keys. A list gives each of its members, and a row of -1 nothing.
        """
        column = self._column(field_of(name))
        return column.values(rows, self._current) if column else (np.empty(0, np.intp), np.empty(0))

    def _meeting(self, condition: Condition) -> Bitmap:
        rows, since = self._cache.pop(condition, (bitmaps.empty(0), -_JOURNAL))
        if self._version - since >= _JOURNAL:
            rows, since = bitmaps.empty(len(self._current)), 0
        elif since < self._version:
            if 64 * len(rows) < len(self._current):
                rows = grown(rows, len(self._current) // 64)
            changed = self._journal[np.arange(since + 1, self._version + 1) % _JOURNAL]
            bitmaps.put_all(rows, changed, False)
        if since < self._version and (column := self._column(condition.field)):
            column.mark(condition, rows, self._current, since)
        self._cache[condition] = rows, self._version
        if len(self._cache) > _CACHED:
            self._cache.popitem(last=False)
        return rows

    def _column(self, field: str) -> Column | None:
        if field in self._columns:
            return self._columns[field]
        name = field.removeprefix(FEATURE)[:80]
        if self._version and name not in self.unknown_fields and len(self.unknown_fields) < _WARNINGS:
            self.unknown_fields.add(name)
            hint = ""
            if FEATURE + field in self._columns:
                hint = f" For the feature of that name, write '{FEATURE}{name}'."
            elif name in ("item_id", "title"):
                hint = " Ids and titles are not indexed: use `candidates` or `exclude`, or send it as a feature too."
            logger.warning(
                "A filter or a cap names '%s', which no item has as an attribute.%s", printable(name), hint
            )
        return None


def none_of(name: str, keys: Iterable[float]) -> Filter:
    """The filter that passes items with none of these values in a field. The keys are from `AttributeIndex.values`."""
    values = tuple((float, key) for key in sorted(keys))
    return Filter({name: {"$nin": [key for _, key in values]}}, Not(OneOf(field_of(name), values)))


def _attributes(item: Item) -> dict[str, FeatureValue]:
    fields = {FEATURE + name: value for name, value in (item.features | item.attributes).items()}
    if tags := list(filter(None, map(_tag_key, item.tags))):
        fields[TAGS] = [*tags]
    if item.author_id is not None:
        fields[AUTHOR] = item.author_id
    if item.published is not None:
        fields[PUBLISHED] = item.published
    return fields
