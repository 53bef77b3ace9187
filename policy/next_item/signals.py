"""What speaks for an item being a visitor's next: the inputs of the blend."""

from typing import NamedTuple

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import kernel, long_kernel
from policy.next_item import embeddings, pairs, trends
from policy.next_item.layout import DIMENSION, REACH, SIGNALS, TREND_SPANS, Arrays
from policy.next_item.vectors import add_scaled, dot, log

# How a history's items count, by their place: the latest alone, the last few, and many.
DECAYS = (np.array([[0.0], [0.65], [0.93]]) ** np.arange(REACH)).round(4).astype(np.float32)
PAIR_SCALE = 100.0

# Where each signal stands. The first five are given for each of `DECAYS`.
FOLLOWS = 0  # it was taken some time after the history's items
NEXT = 3  # straight after them
PRECEDES = 6  # some time before them
PREVIOUS = 9  # straight before
LIKENESS = 12  # of its features to theirs
TRENDS = 15  # one for each span
POPULARITY = 18
BREADTH = 19  # how many of the history's items it is paired with
EMBEDDINGS = 20
SAME_USE = 21  # how alike its embedding is to the latest item's
AGE = 22  # since its first interaction
IDLE = 23  # since its latest
RARITY_GAP = 24  # between its popularity and that of the visitor's items
DEPTH_GAP = 25  # between this history's length and that of those it usually joins
# These are the same for every item. They tell the blend which of the others to trust.
CONSTANT = 26
EMPTY = 27  # there is no history
DEPTH = 28  # its length
MAINSTREAM = 29  # how popular its latest items are
PAUSE = 30  # the time between its latest two
EVIDENCE = 31  # how often its latest items have been taken

FIRST_WEIGHTS = np.zeros(SIGNALS, np.float32)
FIRST_WEIGHTS[[FOLLOWS + 1, FOLLOWS + 2, PRECEDES + 1, PRECEDES + 2, NEXT + 1]] = 0.5, 0.5, 0.3, 0.3, 0.2
FIRST_WEIGHTS[[LIKENESS + 1, LIKENESS + 2, POPULARITY, TRENDS + 1]] = 0.5


class Taste(NamedTuple):
    """A history, made ready to be compared with many items."""

    rows: Rows  # in `Arrays.items`, latest first. 0 for an item that nobody has taken
    weights: Vectors
    pair_weights: Vectors  # (decays, up to REACH): by decay, over the root of each item's count
    query: Vectors  # (DIMENSION,) the visitor's embedding
    features: Vectors  # (decays, feature size), each of length 1
    context: Vectors  # (SIGNALS,) with those that are the same for every item


def taste_of(
    arrays: Arrays, rows: Rows, weights: Vectors, vectors: Vectors, taken: int, pause: float
) -> Taste:
    """`vectors` are the features of the history's items as far as `REACH`, and `taken` is its length if unbounded."""
    return Taste(rows, weights, *summarise(arrays, rows, weights, vectors, taken, pause))


def signals_of(arrays: Arrays, taste: Taste, rows: Rows, vectors: Vectors) -> tuple[Vectors, Vectors]:
    """(items, SIGNALS) for the items in `rows`, whose features are `vectors`; and their pairs with the history."""
    counts = pairs.counts_between(arrays, taste.rows[:REACH], rows)
    return compare(arrays, taste, rows, vectors, counts), counts


@kernel
def summarise(
    arrays: Arrays, rows: Rows, weights: Vectors, vectors: Vectors, taken: int, pause: float
) -> tuple[Vectors, Vectors, Vectors, Vectors]:
    totals = arrays.totals[0]
    query, context = np.zeros(DIMENSION, np.float32), np.zeros(SIGNALS, np.float32)
    pair_weights = np.zeros((len(DECAYS), len(vectors)), np.float32)
    features = np.zeros((len(DECAYS), vectors.shape[1]), np.float32)
    embeddings.add_query(arrays, rows, weights, query)
    evidence, mass = 0.0, 1e-9
    for k in range(len(vectors)):
        count = arrays.items[rows[k]].count
        for decay in range(len(DECAYS)):
            pair_weights[decay, k] = weights[k] * DECAYS[decay, k] / np.sqrt(count + 2)
            add_scaled(features[decay], weights[k] * DECAYS[decay, k], vectors[k])
        evidence += weights[k] * DECAYS[1, k] * log(count + 1)
        mass += weights[k] * DECAYS[1, k]
    for decay in range(len(DECAYS)):
        length = np.sqrt(dot(features[decay], features[decay]) + np.float32(1e-9))
        for f in range(features.shape[1]):
            features[decay, f] /= length
    context[CONSTANT], context[EMPTY] = 1, len(rows) == 0
    context[DEPTH] = 0.5 * log(taken + 1) - 1
    context[EVIDENCE] = 0.3 * evidence / mass - 1
    if len(rows):
        context[MAINSTREAM] = 0.5 * (evidence / mass - log(1 + totals.interactions / (totals.serials + 1)))
    context[PAUSE] = 0.2 * log(pause + 1) - 0.5
    return pair_weights, query, features, context


@long_kernel
def compare(arrays: Arrays, taste: Taste, rows: Rows, vectors: Vectors, counts: Vectors) -> Vectors:
    """The blend is taught on items that have been taken before. One that has not passes for one taken long ago."""
    now, known = arrays.totals[0].interactions, arrays.totals[0].serials + 1
    signals, by_trend = np.zeros((len(rows), SIGNALS), np.float32), np.empty(len(TREND_SPANS), np.float32)
    for trend in range(len(TREND_SPANS)):
        by_trend[trend] = known / trends.total(trend, now)
    latest = embeddings.of(arrays, taste.rows[0] if len(taste.rows) else 0).vectors[embeddings.TARGET]
    latest_square = dot(latest, latest)
    for n in range(len(rows)):
        item, out, vector = arrays.items[rows[n]], signals[n], vectors[n]
        add_scaled(out, 1.0, taste.context)

        scale, breadth = np.float32(PAIR_SCALE) / np.sqrt(item.count + np.float32(2)), np.float32(1)
        for k in range(counts.shape[2]):
            breadth += DECAYS[2, k] * (np.float32(counts[n, 0, k] > 0) + np.float32(counts[n, 2, k] > 0))
        out[BREADTH] = 0.5 * log(breadth)
        if breadth > 1:
            for kind in range(counts.shape[1]):
                for decay in range(len(DECAYS)):
                    strength = scale * dot(counts[n, kind], taste.pair_weights[decay])
                    out[len(DECAYS) * kind + decay] = np.float32(0.5) * log(np.float32(1) + strength)

        scale = 2 / np.sqrt(dot(vector, vector) + np.float32(1e-9))
        for decay in range(len(DECAYS)):
            out[LIKENESS + decay] = scale * dot(vector, taste.features[decay])

        out[POPULARITY] = 0.5 * log((max(item.count, 0.5) + 1) * known / (now + known))
        for trend in range(len(TREND_SPANS)):
            out[TRENDS + trend] = 0.5 * log(0.5 + by_trend[trend] * trends.discounted(item, trend, now))
        out[AGE] = 0.3 * log((now - item.first + known) / (now + known))
        out[IDLE] = 0.3 * log(0.5 + (now - item.latest) / known)
        out[RARITY_GAP] = abs(out[POPULARITY] - out[MAINSTREAM]) * (len(taste.rows) > 0)
        out[DEPTH_GAP] = abs(item.depth - out[DEPTH]) * (rows[n] > 0)

        target = embeddings.of(arrays, rows[n]).vectors[embeddings.TARGET]
        out[EMBEDDINGS] = 0.5 * dot(taste.query, target)
        out[SAME_USE] = 2 * dot(latest, target) / np.sqrt(latest_square * dot(target, target) + 0.01)
    return signals
