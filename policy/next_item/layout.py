"""The rows of the next-item model's tables. These are stored formats.

Rows refer to items by serial, a number that an item gets at its first interaction and that is never reused.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.compiled import inner_kernel

DIMENSION = 64  # of an embedding
LENGTH = 64  # of a history
REACH = 32  # pairs are counted, and read, this far back in a history
DISLIKES = 32
MARKS = 2048
SIGNALS = 32  # the inputs of the blend
HIDDEN = 32
SAMPLE = 4096  # the size of the running sample of interactions

# A trend is a count of interactions that fades over this many later ones, on any item.
TREND_SPANS = (256.0, float(SAMPLE), 65536.0)

# Most items are rare. One gets its larger rows at this many interactions.
EMBEDDED_FROM = 2
WIDENED_FROM = 12

Records = NDArray[Any]  # the `data` of a table
Record = Any  # one of its rows


def _pairs(name: str, slots: int, kinds: int) -> dict[str, Any]:
    return {name: np.zeros(slots, np.uint32), f"{name}_counts": np.zeros((slots, kinds), np.float32)}


ITEM = {
    "serial": np.uint32(0),
    "count": np.float32(0),  # interactions, by their weight
    "dislikes": np.float32(0),
    "depth": np.float32(0),  # the mean log length of the histories that it has joined
    "first": 0.0,  # its first and latest interaction, as numbers among all
    "latest": 0.0,
    "trends": np.zeros(len(TREND_SPANS), np.float32),  # as of `latest`
    **_pairs("before", 64, 2),  # what its visitors had taken lately
    **_pairs("after", 32, 1),  # what they took next
}
WIDE = _pairs("before", 512, 2)
EMBEDDING = {
    "vectors": np.zeros((2, DIMENSION), np.float32),  # as part of a history, and as the next item
    "squares": np.zeros(2, np.float32),  # Adagrad's sums
}
HISTORY = {
    "taken": np.uint32(0),  # how many items it has ever had
    # Latest first, and zeros after the last.
    "serials": np.zeros(LENGTH, np.uint32),
    "times": np.zeros(LENGTH, np.uint32),
    "weights": np.zeros(LENGTH, np.uint8),
    "dislikes": np.zeros(DISLIKES, np.uint32),
    "marks": np.zeros(
        MARKS // 8, np.uint8
    ),  # a bit for each item that it has ever had, by serial modulo MARKS
}
TOTALS = {
    "serials": 0,
    "interactions": 0,
    "reward": 0.0,
    "returning": 0.0,  # interactions by a visitor who had a history
    "repeats": 0.0,  # those among them on an item of that history
    "sample": np.zeros(SAMPLE, np.uint32),
}

# The columns of `Arrays.links`.
EMBEDDING_ROW, WIDE_ROW, FEATURES_ROW = range(3)


class Arrays(NamedTuple):
    """The tables as kernels take them. An item is known to a kernel by its row in `items`."""

    items: Records
    wide: Records
    embeddings: Records
    totals: Records  # of one row
    weights: Records  # of one row
    rows: NDArray[np.int32]  # by serial: its row in `items`, which may since have passed to another item
    links: NDArray[np.int32]  # (items, 3): its rows in the other tables


@inner_kernel
def row_of(arrays: Arrays, serial: int) -> int:
    """The item's row in `items`, or 0 once it has been removed."""
    row = arrays.rows[serial] if serial < len(arrays.rows) else 0
    return row if arrays.items[row].serial == serial else 0
