"""What one interaction does to the tables."""

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import kernel
from policy.next_item import history, pairs, signals, training
from policy.next_item.history import WEIGHT_UNIT, History
from policy.next_item.layout import (
    DIMENSION,
    EMBEDDING_ROW,
    FEATURES_ROW,
    LENGTH,
    SAMPLE,
    TREND_SPANS,
    Arrays,
)
from policy.next_item.training import Steps
from policy.next_item.vectors import log

SUCCESSORS = 3  # an item is counted in the `after` of this many before it


@kernel
def recall(arrays: Arrays, visitor: History) -> tuple[Rows, Vectors, float]:
    """The history's items that are still there, their weights, and the pause before the latest."""
    stored = visitor[0]
    rows, weights, count = np.empty(LENGTH, np.intp), np.empty(LENGTH, np.float32), 0
    for k in range(LENGTH):
        row = signals.row_of(arrays, stored.serials[k])
        if row:
            rows[count], weights[count] = row, stored.weights[k] / WEIGHT_UNIT
            count += 1
    pause = abs(float(stored.times[0]) - float(stored.times[1])) if stored.serials[1] else 0.0
    return rows[:count], weights[:count], pause


@kernel
def _features_of(arrays: Arrays, features: Vectors, rows: Rows) -> Vectors:
    vectors = np.empty((len(rows), features.shape[1]), np.float32)
    for n, row in enumerate(rows):
        described = arrays.links[row, FEATURES_ROW]
        for f in range(features.shape[1]):
            vectors[n, f] = features[described, f]
    return vectors


@kernel
def predict_and_teach(
    arrays: Arrays, visitor: History, taken: int, features: Vectors, steps: Steps
) -> tuple[int, Rows]:
    """Teaches the shared weights, before the interaction is counted.

    Returns the number of `steps` that embeddings are due, and the items whose `after` will change.
    """
    totals = arrays.totals[0]
    k = totals.k
    rows, weights, pause = recall(arrays, visitor)
    count = 0
    if arrays.items[taken].count > 0 and not (rows == taken).any():
        taste = signals.taste(
            arrays,
            rows,
            weights,
            _features_of(arrays, features, rows[: signals.REACH]),
            visitor[0].taken,
            pause,
        )
        seed = totals.interactions * 8
        if totals.interactions < k[12] or totals.interactions % int(k[13]) == 0:
            rivals, expected = training.draw(arrays, rows, taken, int(k[14]), seed)
            training.teach_blend(arrays, taste, rivals, expected, _features_of(arrays, features, rivals))
        if len(rows):
            rivals, expected = training.draw(arrays, rows, taken, int(k[15]), seed + 1)
            count = training.teach_embeddings(
                arrays, rows, weights, taste.query, rivals, expected, steps, 0, seed + 1
            )
            for replay in range(int(k[16])):
                if len(rows) > 1:
                    at = int(training.random(seed + 2 + replay, 4001) * (len(rows) - 1))
                    if k[17] and replay % 2 == 0:
                        at = 0
                        earlier = np.empty(len(rows), np.intp)
                        earlier[0] = taken
                        n = 1 + int(training.random(seed + 2 + replay, 4002) * min(len(rows), k[17]))
                        earlier[1:n] = rows[: n - 1]
                        earlier, strengths, target = earlier[:n][::-1].copy(), weights[:n], rows[n - 1]
                    else:
                        earlier, strengths, target = rows[at + 1 :], weights[at + 1 :], rows[at]
                    query = np.zeros(DIMENSION, np.float32)
                    for n, row in enumerate(earlier):
                        source = arrays.embeddings[arrays.links[row, EMBEDDING_ROW]].source
                        for d in range(DIMENSION):
                            query[d] += strengths[n] * arrays.weights[0].places[n, d] * source[d]
                    rivals, expected = training.draw(arrays, rows, target, int(k[15]), seed + 2 + replay)
                    a, b = k[28], k[29]
                    count = training.teach_embeddings(
                        arrays, earlier, strengths, query, rivals, expected, steps, count, seed + 2 + replay
                    )
                    k[28], k[29] = a, b
    return count, rows[:SUCCESSORS]


@kernel
def count_interaction(arrays: Arrays, visitor: History, taken: int, time: int, weight: float) -> None:
    totals, item = arrays.totals[0], arrays.items[taken]
    rows, weights, _ = recall(arrays, visitor)
    repeated = (rows == taken).any()
    totals.returning += len(rows) > 0
    totals.repeats += repeated
    # One visitor's clicks on one item, however many, say no more about it than the first.
    if not repeated:
        serials, strengths = signals.before(arrays, taken)
        for k in range(min(len(rows), signals.REACH)):
            earlier, strength = arrays.items[rows[k]], weight * weights[k]
            pairs.add(serials, strengths, earlier.serial, strength / (1 + k) ** totals.k[18])
            if k < SUCCESSORS:
                pairs.add(
                    earlier.after, earlier.after_weights, item.serial, strength / (1 + k) ** totals.k[19]
                )
        now = totals.interactions
        slot = now if now < SAMPLE else int(training.random(now * 8, 4095) * SAMPLE)
        totals.sample[slot] = item.serial
        if item.count == 0:
            item.first = now
        for trend, span in enumerate(TREND_SPANS):
            item.trends[trend] = item.trends[trend] * np.exp((item.latest - now) / span) + 1
        item.latest = now
        item.count += weight
        item.depth += (0.5 * log(visitor[0].taken + 1) - 1 - item.depth) * weight / item.count
        totals.interactions += 1
    history.add(visitor, item.serial, time, round(weight * WEIGHT_UNIT))


@kernel
def start_embedding(arrays: Arrays, row: int) -> None:
    embedding, serial = arrays.embeddings[arrays.links[row, EMBEDDING_ROW]], arrays.items[row].serial
    k = arrays.totals[0].k
    for d in range(DIMENSION):
        embedding.source[d] = k[20] * (training.random(serial, 2048 + d) - 0.5)
        embedding.target[d] = k[21] * embedding.source[d]


@kernel
def widen(arrays: Arrays, row: int) -> None:
    """Moves an item's `before` to its new wide row."""
    item = arrays.items[row]
    serials, weights = signals.before(arrays, row)
    for slot in range(len(item.before)):
        if item.before[slot]:
            pairs.add(serials, weights, item.before[slot], item.before_weights[slot])
            item.before[slot], item.before_weights[slot] = 0, 0
