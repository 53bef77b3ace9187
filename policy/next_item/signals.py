"""What speaks for an item being a visitor's next: the inputs of the blend."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel
from policy.next_item import pairs
from policy.next_item.layout import (
    DIMENSION,
    EMBEDDING_ROW,
    LENGTH,
    SIGNALS,
    TREND_SPANS,
    WIDE_ROW,
    Arrays,
    Record,
)
from policy.next_item.vectors import add_product, add_scaled, dot, log

REACH = 32  # pairs are counted, and read, this far back in a history
CLOSE = 8  # an item's `after` is read for this many of the latest

# How a history's items count, by their place: the latest alone, the last few, and many.
DECAYS = np.array([[rate**place for place in range(LENGTH)] for rate in (0.0, 0.65, 0.93)], np.float32)

# Where each signal stands. Those with a number are given for each of `DECAYS`, or of the trends.
FOLLOWS = 0  # 3: it was taken some time after the history's items
PRECEDES = 3  # 3: or before them
NEXT = 6  # 3: it was taken straight after them
PREVIOUS = 9  # 3: or straight before
LIKENESS = 12  # 3: of its features to theirs
TRENDS = 15  # 3
POPULARITY, BREADTH, EMBEDDINGS, SAME_USE, AGE, IDLE, RARITY_GAP, DEPTH_GAP = range(18, 26)
# These are the same for every item. They tell the blend which of the others to trust.
CONSTANT, EMPTY, DEPTH, MAINSTREAM, PAUSE, EVIDENCE = range(26, 32)

FIRST_WEIGHTS = np.zeros(SIGNALS, np.float32)
FIRST_WEIGHTS[[FOLLOWS + 1, FOLLOWS + 2, PRECEDES + 1, PRECEDES + 2, NEXT + 1]] = 0.5, 0.5, 0.3, 0.3, 0.2
FIRST_WEIGHTS[[LIKENESS + 1, LIKENESS + 2, POPULARITY, TRENDS + 1]] = 0.5, 0.5, 0.5, 0.5


class Taste(NamedTuple):
    """A history, made ready to be compared with many items."""

    rows: Rows  # in `Arrays.items`, latest first. 0 for an item that nobody has taken
    weights: Vectors
    damped: Vectors  # the weights over the root of each item's count
    query: Vectors  # (DIMENSION,) the visitor's embedding
    features: Vectors  # (decays, feature size)
    context: Vectors  # (SIGNALS,) with those that are the same for every item


@inner_kernel
def row_of(arrays: Arrays, serial: int) -> int:
    """0 once the item has been removed."""
    row = arrays.rows[serial] if serial < len(arrays.rows) else 0
    return row if arrays.items[row].serial == serial else 0


@inner_kernel
def share(item: Record, trend: int, now: float) -> Any:
    """The item's share of the interactions in one of `TREND_SPANS`."""
    span = TREND_SPANS[trend]
    return (
        item.trends[trend]
        * np.exp(np.float32(max((item.latest - now) / span, -30)))
        / (span * (1 - np.exp(-min(now / span, 20))) + 1)
    )


@inner_kernel
def before(arrays: Arrays, row: int) -> tuple[NDArray[np.uint32], Vectors]:
    wide = arrays.links[row, WIDE_ROW]
    if wide:
        return arrays.wide[wide].before[:], arrays.wide[wide].before_weights[:]
    return arrays.items[row].before[:], arrays.items[row].before_weights[:]


@kernel
def taste(arrays: Arrays, rows: Rows, weights: Vectors, vectors: Vectors, taken: int, pause: float) -> Taste:
    """`vectors` are the features of the history's items, as far as `REACH`."""
    totals, places = arrays.totals[0], arrays.weights[0].places
    damped, query = np.zeros(len(rows), np.float32), np.zeros(DIMENSION, np.float32)
    features = np.zeros((len(DECAYS), vectors.shape[1]), np.float32)
    mainstream, evidence, mass = 0.0, 0.0, 1e-9
    average = (totals.interactions + 1) / (totals.serials + 1)
    for k, row in enumerate(rows):
        count = arrays.items[row].count
        damped[k] = weights[k] / np.sqrt(count + 2)
        source = arrays.embeddings[arrays.links[row, EMBEDDING_ROW]].source
        add_product(query, weights[k], places[k], source)
        if k < REACH:
            for decay in range(0 if k == 0 else 1, len(DECAYS)):
                add_scaled(features[decay], weights[k] * DECAYS[decay, k], vectors[k])
        if k < CLOSE:
            part = weights[k] * DECAYS[1, k]
            mainstream += part * log((count + 1) / average)
            evidence += part * log(count + 1)
            mass += part
    for decay in range(len(DECAYS)):
        scale = np.float32(1 / np.sqrt(dot(features[decay], features[decay]) + 1e-9))
        for f in range(features.shape[1]):
            features[decay, f] *= scale
    context = np.zeros(SIGNALS, np.float32)
    context[CONSTANT], context[EMPTY] = 1, len(rows) == 0
    context[DEPTH] = 0.5 * log(taken + 1) - 1
    context[MAINSTREAM], context[EVIDENCE] = 0.5 * mainstream / mass, 0.3 * evidence / mass - 1
    context[PAUSE] = 0.2 * log(pause + 1) - 0.5
    return Taste(rows, weights, damped, query, features, context)


@inner_kernel
def _add_pairs(arrays: Arrays, taste: Taste, row: int, out: Vectors) -> None:
    item = arrays.items[row]
    serials, weights = before(arrays, row)
    for k in range(min(len(taste.rows), REACH)):
        other = arrays.items[taste.rows[k]]
        follows = taste.damped[k] * pairs.weight_of(serials, weights, other.serial)
        wide = arrays.links[taste.rows[k], WIDE_ROW]
        if wide:
            precedes = pairs.weight_of(
                arrays.wide[wide].before, arrays.wide[wide].before_weights, item.serial
            )
        else:
            precedes = pairs.weight_of(other.before, other.before_weights, item.serial)
        precedes *= taste.damped[k]
        out[BREADTH] += DECAYS[2, k] * (np.float32(follows > 0) + np.float32(precedes > 0))
        for decay in range(len(DECAYS)):
            out[FOLLOWS + decay] += DECAYS[decay, k] * follows
            out[PRECEDES + decay] += DECAYS[decay, k] * precedes
        if k < CLOSE:
            following = taste.damped[k] * pairs.weight_of(other.after, other.after_weights, item.serial)
            previous = taste.damped[k] * pairs.weight_of(item.after, item.after_weights, other.serial)
            for decay in range(len(DECAYS)):
                out[NEXT + decay] += DECAYS[decay, k] * following
                out[PREVIOUS + decay] += DECAYS[decay, k] * previous
    scale = np.float32(arrays.totals[0].k[0] / np.sqrt(item.count + 2))
    for s in range(LIKENESS):
        out[s] = np.float32(0.5) * log(np.float32(1) + scale * out[s])
    out[BREADTH] = 0.5 * log(1 + out[BREADTH])


@inner_kernel
def fill(arrays: Arrays, taste: Taste, row: int, vector: Vectors, out: Vectors) -> None:
    """Writes the signals of the item in `row`, whose features are `vector`.

    The blend is taught on items that have been taken before. One that has not passes for one taken once, long ago.
    """
    item, totals = arrays.items[row], arrays.totals[0]
    now, known = totals.interactions, totals.serials + 1
    for s in range(SIGNALS):
        out[s] = taste.context[s]
    if row:
        _add_pairs(arrays, taste, row, out)
    scale = 2 / np.sqrt(dot(vector, vector) + 1e-9)
    for decay in range(len(DECAYS)):
        out[LIKENESS + decay] = scale * dot(taste.features[decay], vector)
    out[POPULARITY] = 0.5 * log((max(item.count, 0.5) + 1) * known / (now + known))
    for trend in range(len(TREND_SPANS)):
        out[TRENDS + trend] = 0.5 * log(0.5 + known * share(item, trend, now))
    out[AGE] = 0.3 * log((now - item.first + 10) / (now + 10))
    out[IDLE] = 0.3 * log((now - item.latest + 1) / known)
    if len(taste.rows):
        target = arrays.embeddings[arrays.links[row, EMBEDDING_ROW]].target
        latest = arrays.embeddings[arrays.links[taste.rows[0], EMBEDDING_ROW]].target
        out[EMBEDDINGS] = 0.5 * dot(taste.query, target)
        out[SAME_USE] = 2 * dot(latest, target) / np.sqrt(dot(latest, latest) * dot(target, target) + 0.01)
        out[RARITY_GAP] = abs(out[POPULARITY] - out[MAINSTREAM])
    if row:
        out[DEPTH_GAP] = abs(item.depth - out[DEPTH])
