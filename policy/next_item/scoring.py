"""Scores and finds items for a visitor's taste."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.compiled import kernel
from policy.next_item import blend, signals
from policy.next_item.layout import HIDDEN, SIGNALS, Arrays
from policy.next_item.signals import DECAYS, Taste

_APPROVAL = 3.0  # an item that everyone who took it also disliked loses this times log 3
_SETTLED = 5.0  # at this many interactions, behaviour and features count the same towards likeness
_BY_FEATURES = 4.0


@kernel
def priors(
    arrays: Arrays, taste: Taste, rows: Rows, vectors: Vectors, places: Rows, likeness: bool
) -> Floats:
    """The scores of the items in `rows`, whose features are `vectors[places]`.

    With `likeness`, features count for more where behaviour is lacking, and being popular for less.
    """
    totals, parameters = arrays.totals[0], arrays.weights[0].blend
    inputs, hidden = np.empty(SIGNALS, np.float32), np.empty(HIDDEN, np.float32)
    repeating = np.log((totals.repeats + 1) / (totals.returning + 2))
    evidence = 0.0
    for row in taste.rows:
        evidence += arrays.items[row].count
    trust = evidence / (evidence + _SETTLED)
    scores = np.empty(len(rows))
    for n, row in enumerate(rows):
        item = arrays.items[row]
        signals.fill(arrays, taste, row, vectors[places[n]], inputs)
        score = blend.score(parameters, inputs, hidden)
        if likeness:
            score = trust * (score - inputs[signals.POPULARITY])
            score += (0.5 + _BY_FEATURES * (1 - trust)) * inputs[signals.LIKENESS + 2]
        elif row:
            repeated = False
            for earlier in taste.rows:
                repeated |= earlier == row
            score += repeating * repeated
        if item.dislikes:
            score -= _APPROVAL * np.log(1 + 2 * item.dislikes / (item.count + 2))
        scores[n] = score
    return scores


@kernel
def contributions(
    arrays: Arrays, taste: Taste, history: Vectors, rows: Rows, vectors: Vectors, places: Rows, likeness: bool
) -> Floats:
    """(items, history): how much each score falls without each of the history's items, which have these features."""
    whole = priors(arrays, taste, rows, vectors, places, likeness)
    falls = np.zeros((len(rows), len(history)))
    for k in range(len(history)):
        weights = taste.weights.copy()
        weights[k] = 0
        without = signals.taste(arrays, taste.rows, weights, history, 0, 0.0)
        for s in range(SIGNALS):
            without.context[s] = taste.context[s]
        scores = priors(arrays, without, rows, vectors, places, likeness)
        for n in range(len(rows)):
            falls[n, k] = whole[n] - scores[n]
    return falls


@kernel
def neighbours(arrays: Arrays, taste: Taste, depth: int) -> tuple[Rows, Floats]:
    """The items that are paired with the `depth` latest, and how strongly."""
    slots = 16384  # of an open-addressed table, with room for all the pairs that are read
    seen, places = np.zeros(slots, np.uint32), np.empty(slots, np.int32)
    serials, strengths, count = np.empty(slots, np.uint32), np.empty(slots), 0
    for k in range(min(len(taste.rows), depth)):
        item = arrays.items[taste.rows[k]]
        for side in range(2):
            partners, weights = (
                signals.before(arrays, taste.rows[k]) if side else (item.after[:], item.after_weights[:])
            )
            part = taste.damped[k] * (DECAYS[1, k] + 0.3 * DECAYS[2, k])
            for n, serial in enumerate(partners):
                if serial and count < slots * 3 // 4:
                    slot = (np.int64(serial) * 2654435761 >> 12) % slots
                    while seen[slot] and seen[slot] != serial:
                        slot = (slot + 1) % slots
                    if not seen[slot]:
                        seen[slot], places[slot], serials[count], strengths[count] = serial, count, serial, 0
                        count += 1
                    strengths[places[slot]] += part * weights[n]
    rows = np.empty(count, np.intp)
    for n in range(count):
        rows[n] = signals.row_of(arrays, serials[n])
        strengths[n] *= (rows[n] > 0) / (arrays.items[rows[n]].count + 2) ** 0.25
    return rows, strengths[:count]


@kernel
def trending(arrays: Arrays) -> tuple[Rows, Floats]:
    """The items in the running sample of interactions, which may repeat, and their shares of the trends."""
    totals = arrays.totals[0]
    rows, shares = np.empty(len(totals.sample), np.intp), np.zeros(len(totals.sample))
    for n, serial in enumerate(totals.sample):
        rows[n] = signals.row_of(arrays, serial)
        for trend, part in enumerate((0.1, 1.0, 2.0)):
            shares[n] += part * signals.share(arrays.items[rows[n]], trend, totals.interactions)
    return rows, shares


@kernel
def rows_of(arrays: Arrays, serials: Rows) -> Rows:
    rows = np.empty(len(serials), np.intp)
    for n, serial in enumerate(serials):
        rows[n] = signals.row_of(arrays, serial)
    return rows
