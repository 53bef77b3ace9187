"""The rows of the next-item model's tables. These are stored formats.

Rows refer to items by serial, a number that an item gets at its first interaction and that is never reused.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DIMENSION = 64  # of an embedding
LENGTH = 64  # of a history
DISLIKES = 32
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


def _pairs(name: str, slots: int) -> dict[str, Any]:
    return {name: np.zeros(slots, np.uint32), f"{name}_weights": np.zeros(slots, np.float32)}


ITEM = {
    "serial": np.uint32(0),
    "count": np.float32(0),  # interactions, by their weight
    "dislikes": np.float32(0),
    "depth": np.float32(0),  # the mean log length of the histories that it has joined
    "first": 0.0,  # its first and latest interaction, as numbers among all
    "latest": 0.0,
    "trends": np.zeros(len(TREND_SPANS), np.float32),  # as of `latest`
    **_pairs("before", 64),  # what its visitors had taken lately
    **_pairs("after", 64),  # what they took next
}
WIDE = _pairs("before", 512)
EMBEDDING = {
    "source": np.zeros(DIMENSION, np.float32),  # as part of a history
    "target": np.zeros(DIMENSION, np.float32),  # as the next item
    "source_squares": np.float32(0),  # Adagrad's sums
    "target_squares": np.float32(0),
}
HISTORY = {
    "taken": np.uint32(0),  # how many items it has ever had
    # Latest first, and zeros after the last.
    "serials": np.zeros(LENGTH, np.uint32),
    "times": np.zeros(LENGTH, np.uint32),
    "weights": np.zeros(LENGTH, np.uint8),
    "dislikes": np.zeros(DISLIKES, np.uint32),
}
TOTALS = {
    "serials": 0,
    "interactions": 0,
    "reward": 0.0,
    "returning": 0.0,  # interactions by a visitor who had a history
    "repeats": 0.0,  # those among them on an item of that history
    "sample": np.zeros(SAMPLE, np.uint32),
    "k": np.array(
        [100, 0.05, 4, 0.5, 0.3, 0.05, 3, 0.02, 0.1, 0.01, 0, 0.9995, 50000, 2, 32, 48, 0, 0, 0.7, 1, 0.3, 1]
        + [0] * 10
    ),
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
