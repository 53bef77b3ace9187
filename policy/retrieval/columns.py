"""One attribute of every item, as a column that a condition is tested on in one pass."""

import math
import operator
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from policy.arrays import Floats, Rows, grown
from policy.compiled import compiled
from policy.retrieval.bitmaps import Bitmap
from schemas import limits
from schemas.fields import FeatureValue, Scalar
from schemas.filters import Compare, Condition, Exists, Value, kind_of

Versions = NDArray[np.int64]

# Keys. A number is its own. Beyond all numbers lie hashes: of other scalars above, of whole lists below.
_HASHED = 2.0**64
_COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_BUFFER = 4096  # entries
_VECTOR = 64  # a list of this many numbers, some of them fractions, is coordinates and has no members


def key_of(value: Value | list[Scalar]) -> float:
    """Equal for equal values, in every process."""
    if isinstance(value, str):
        return _hash(value.encode(), 0)
    if isinstance(value, list | tuple):
        return _list_key(list(map(key_of, value)))
    if isinstance(value, bool) or float(value) != value:  # an integer too long for a float
        return _hash(str(value).encode(), 1)
    return float(value)


def _list_key(keys: list[float]) -> float:
    return -_hash(struct.pack(f"<{len(keys)}d", *[key + 0.0 for key in keys]), 2)


def _hash(data: bytes, seed: int) -> float:
    return _HASHED * (1 + (xxh3_64_intdigest(data, seed) >> 11))


class Column:
    """Entries of (row, version, key), one for each value that an item has had, oldest first.

    An entry counts while its version is its row's. The others are dropped when the column would have to grow.
    """

    def __init__(self) -> None:
        self._rows, self._versions, self._keys = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0)
        self._size = 0
        self._buffer: list[tuple[int, int, int]] = []  # a row, a version, and how many keys it has
        self._buffered_keys: list[float] = []
        self._hashed: dict[float, Scalar] = {}  # enough of each hashed scalar to compare it
        self._words: dict[Scalar, float] = {}  # the keys of some short texts, since a catalogue repeats them

    def add(self, row: int, value: FeatureValue, current: Versions, version: int) -> None:
        words = self._words
        if isinstance(value, list):
            keys = [words.get(member) or self._key(member) for member in _members(value)]
            keys.insert(0, _list_key(keys) if keys else key_of(value))
        else:
            keys = [words.get(value) or self._key(value)]
        self._buffer.append((row, version, len(keys)))
        self._buffered_keys += keys
        if len(self._buffered_keys) >= _BUFFER:
            self._flush(current)

    def mark(self, condition: Condition, bitmap: Bitmap, current: Versions, since: int) -> None:
        """Sets the bits of the rows that meet the condition and have a version later than `since`."""
        self._flush(current)
        new = slice(int(self._versions[: self._size].searchsorted(since, "right")), self._size)
        keys = self._keys[new]
        _mark(bitmap, self._matches(condition, keys), self._rows[new], self._versions[new], current)

    def values(self, rows: Rows, current: Versions) -> tuple[Rows, Floats]:
        self._flush(current)
        versions, wanted = self._versions[: self._size], np.where(rows < 0, -1, current[rows])
        first = versions.searchsorted(wanted)
        counts = versions.searchsorted(wanted, "right") - first
        places = np.repeat(np.arange(len(rows)), counts)
        keys = self._keys[np.arange(len(places)) + (first + counts - counts.cumsum())[places]]
        return places[keys > -_HASHED], keys[keys > -_HASHED]

    def _key(self, value: Scalar) -> float:
        """Also keeps what comparing a hashed value needs."""
        key = key_of(value)
        if isinstance(value, str):
            self._hashed[key] = value[: limits.FILTER_BOUND + 1]
            if len(value) <= limits.FILTER_BOUND and len(self._words) < _BUFFER:
                self._words[value] = key
        elif key >= _HASHED:
            self._hashed[key] = value
        return key

    def _matches(self, condition: Condition, keys: Floats) -> NDArray[np.bool_]:
        if isinstance(condition, Exists):
            return np.ones(len(keys), np.bool_)
        if not isinstance(condition, Compare):
            return _among(keys, [key_of(value) for _, value in condition.values])
        holds, bound = _COMPARE[condition.operator], condition.bound
        hashed = self._hashed
        if len(keys) < len(hashed):
            hashed = {key: hashed[key] for key in keys.tolist() if key in hashed}
        wanted = [key for key, v in hashed.items() if kind_of(v) is condition.kind and holds(v, bound)]
        if condition.kind is not float:
            return _among(keys, wanted)
        # The nearest float that passes, which also serves for an integer that no float equals.
        edge, upwards = float(bound), condition.operator.startswith("$g")
        if not holds(edge, bound):
            edge = math.nextafter(edge, math.inf if upwards else -math.inf)
        low, high = (edge, _HASHED / 2) if upwards else (-_HASHED / 2, edge)
        matches: NDArray[np.bool_] = (keys >= low) & (keys <= high)
        return matches | _among(keys, wanted) if wanted else matches

    def _flush(self, current: Versions) -> None:
        if not self._buffer:
            return
        (rows, versions, counts), keys = zip(*self._buffer, strict=True), self._buffered_keys
        self._buffer, self._buffered_keys = [], []
        if self._size + len(keys) > len(self._rows):
            self._make_room(current, keys)
        new = slice(self._size, self._size + len(keys))
        self._rows[new], self._versions[new] = np.repeat([rows, versions], counts, axis=1)
        self._keys[new] = keys
        self._size = new.stop

    def _make_room(self, current: Versions, coming: list[float]) -> None:
        kept = np.flatnonzero(current[self._rows[: self._size]] == self._versions[: self._size])
        room = (len(kept) + len(coming)) * 3 // 2
        self._rows, self._versions, self._keys = (
            grown(array[kept], room) for array in (self._rows, self._versions, self._keys)
        )
        self._size = len(kept)
        if len(self._hashed) > room:
            used = {*self._keys[: self._size].tolist(), *coming}
            self._hashed = {key: value for key, value in self._hashed.items() if key in used}
            self._words = {}


def _members(value: list[Scalar]) -> list[Scalar]:
    if len(value) >= _VECTOR and any(isinstance(each, float) and not each.is_integer() for each in value):
        return []
    return value


def _among(keys: Floats, wanted: list[float]) -> NDArray[np.bool_]:
    return keys == wanted[0] if len(wanted) == 1 else np.isin(keys, wanted)


@compiled()
def _mark(bitmap: Bitmap, matches: Any, rows: Any, versions: Versions, current: Versions) -> None:
    for n in range(len(matches)):
        if matches[n] and current[rows[n]] == versions[n]:
            bitmap[rows[n] >> 6] |= np.uint64(1) << np.uint64(rows[n] & 63)
