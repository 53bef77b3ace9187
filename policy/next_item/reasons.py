"""Which of a visitor's own items did most for a recommended one."""

import numpy as np

from policy.arrays import Rows, Vectors
from policy.next_item import embeddings, signals
from policy.next_item.layout import EMBEDDING_ROW, Arrays
from policy.next_item.signals import DECAYS, EMBEDDINGS, LIKENESS, Taste


def contributions(
    arrays: Arrays,
    taste: Taste,
    own: Vectors,
    rows: Rows,
    vectors: Vectors,
    counts: Vectors,
    slopes: Vectors,
) -> Vectors:
    """(items, history): each history item's part in each signal, times the score's slope in that signal.

    `own` are the features of the history's items and `vectors` the recommended ones'. `counts` are their pairs.
    """
    depth, links = len(own), arrays.links[:, EMBEDDING_ROW]
    weights = taste.weights[:depth]

    # A pair signal is half the log of one plus a sum, and is shared out as the terms of that sum are.
    scales = signals.PAIR_SCALE / np.sqrt(arrays.items["count"][rows] + 2)
    sums = counts @ taste.pair_weights.T * scales[:, None, None] + 1e-6  # (items, kinds, decays)
    rates = slopes[:, :LIKENESS].reshape(sums.shape) * (0.5 * np.log1p(sums) / sums)
    parts: Vectors = ((rates @ taste.pair_weights) * counts).sum(axis=1) * scales[:, None]

    mixes = DECAYS[:, :depth] * weights
    mixes /= np.linalg.norm(mixes @ own, axis=1, keepdims=True) + 1e-6
    likeness = 2 * (vectors @ own.T) / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
    parts += likeness * (slopes[:, LIKENESS : LIKENESS + len(DECAYS)] @ mixes)

    stored = arrays.embeddings["vectors"]
    sources = stored[links[taste.rows[:depth]], embeddings.SOURCE] * arrays.weights["places"][0, :depth]
    matches = stored[links[rows], embeddings.TARGET] @ sources.T
    parts += matches * weights * (0.5 * slopes[:, EMBEDDINGS, None])
    return parts
