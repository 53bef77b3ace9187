"""The uniform share of the candidates, which keeps every item reachable.

It goes by hashes of a seed and the items' numbers. So one seed gives one sample in every decider, and leaving some
items out, or adding some, leaves the rest of it as it was. As `phase` grows by 1, all is drawn again bit by bit.
"""

from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from policy.arrays import Floats, Rows
from policy.compiled import compiled
from policy.retrieval import bitmaps
from policy.retrieval.bitmaps import Bitmap
from policy.visitor import Visitor
from schemas.joining import visitor_key

_REDRAWN_WITHIN = 3600.0  # seconds
_REDRAWN_AFTER = (
    5_000  # impressions. Visitors without an id share one draw, so theirs also moves on with these
)


def steady_seed(visitor: Visitor, time: float, impressions: int) -> tuple[int, float]:
    """A seed and a phase that are nearly the same for a visitor's next page, so that pages hold still."""
    key = visitor_key(visitor.user_id, visitor.session_id)
    phase = time / _REDRAWN_WITHIN + (0 if key else impressions / _REDRAWN_AFTER)
    return xxh3_64_intdigest((key or "").encode()) >> 2, phase


@compiled(inline="always")
def _mixed(seed: Any, value: Any) -> Any:
    """SplitMix64."""
    bits = np.uint64(seed) + np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled(inline="always")
def _key(seed: int, name: Any, phase: float) -> Any:
    """A hash of `name` that changes once in each unit of `phase`, at a point of its own."""
    own = _mixed(seed, name)
    return _mixed(own, np.int64(phase + (own >> np.uint64(11)) * 2.0**-53))


@compiled()
def priorities(numbers: Any, rows: Rows, seed: int, phase: float) -> Floats:
    """Numbers in [0, 1). For a few rows, the highest of these are a uniform sample."""
    found = np.empty(len(rows))
    for n, row in enumerate(rows):
        found[n] = (_key(seed, numbers[row], phase) >> np.uint64(11)) * 2.0**-53
    return found


@compiled()
def by_trial(by_number: Rows, eligible: Bitmap, count: int, seed: int, phase: float) -> Rows:
    """For many rows: takes `count` out of `eligible`, which must have them. `by_number` is 2ⁿ long."""
    rows = np.empty(count, np.intp)
    for slot in range(count):
        key, trial, row = _key(seed, slot, phase), 0, -1
        while row < 0 or not bitmaps.has(eligible, row):
            row, trial = by_number[_mixed(key, trial) & np.uint64(len(by_number) - 1)] - 1, trial + 1
        bitmaps.discard(eligible, row)
        rows[slot] = row
    return rows
