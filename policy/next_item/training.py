"""One step of learning: the item that a visitor took, against a sample of those that they did not.

The embeddings and the blend each minimise a sampled softmax, corrected for how the sample was drawn
(Bengio and Senécal, 2008). A small penalty holds the normaliser near one (Devlin et al., 2014), so a
score is a log probability without a sum over the catalogue. Random numbers come from the count of
interactions, so a replay draws the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel
from policy.next_item import blend, pairs, signals
from policy.next_item.layout import DIMENSION, EMBEDDING_ROW, HIDDEN, SAMPLE, SIGNALS, Arrays
from policy.next_item.signals import Taste
from policy.next_item.vectors import add_product, add_scaled, dot, log

_RIVAL_SOURCES = 4  # rivals are drawn from what followed this many of the latest items
_MOST_STEPS = 512


class Steps(NamedTuple):
    """Gradients of embeddings. Their rows must be touched before they are applied."""

    rows: Rows
    is_source: NDArray[np.bool_]
    gradients: Vectors  # (rows, DIMENSION)


def no_steps() -> Steps:
    return Steps(
        np.zeros(_MOST_STEPS, np.intp),
        np.zeros(_MOST_STEPS, np.bool_),
        np.zeros((_MOST_STEPS, DIMENSION), np.float32),
    )


@inner_kernel
def random(seed: int, draw: int) -> float:
    """Uniform in [0, 1), by SplitMix64."""
    bits = (np.uint64(seed) * np.uint64(4096) + np.uint64(draw)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def draw(arrays: Arrays, history: Rows, taken: int, draws: int, seed: int) -> tuple[Rows, Vectors]:
    """The taken item, then its rivals; and for each, how many times it was expected to be drawn.

    Of every four draws, one is uniform, two follow the trend, and one is a successor of the history.
    """
    totals = arrays.totals[0]
    rows, expected = np.empty(draws + 1, np.intp), np.empty(draws + 1, np.float32)
    rows[0], expected[0], count = taken, 1, 1
    sources = min(len(history), _RIVAL_SOURCES)
    for number in range(draws):
        chance = random(seed, number)
        if number % 4 == 0:
            serial = 1 + int(chance * totals.serials)
        elif number % 4 < 3:
            serial = totals.sample[int(chance * min(totals.interactions, SAMPLE))]
        elif sources:
            after = arrays.items[history[number // 4 % sources]].after
            serial = after[int(chance * len(after))]
        else:
            continue
        row = signals.row_of(arrays, serial)
        met = row == taken
        for earlier in history:
            met |= earlier == row
        if met or not row:
            continue
        chance = 1 / totals.serials + 2 * signals.share(arrays.items[row], 1, totals.interactions)
        for k in range(sources):
            item = arrays.items[history[k]]
            chance += (pairs.weight_of(item.after, item.after_weights, serial) > 0) / (
                len(item.after) * sources
            )
        rows[count], expected[count] = row, chance * draws / 4
        count += 1
    return rows[:count], expected[:count]


@kernel
def _to_errors(scores: Vectors, expected: Vectors, items: int, penalty: float) -> float:
    """Replaces scores by the loss's slopes with respect to them. The first is the taken item's."""
    top, first, total = scores.max(), scores[0], 0.0
    for n in range(len(scores)):
        scores[n] = np.exp(scores[n] - top) / expected[n]
        total += scores[n]
    log_normaliser = np.log(total / items) + top
    pull = 1 + penalty * min(max(log_normaliser, -3), 3)
    for n in range(len(scores)):
        scores[n] *= pull / total
    scores[0] -= 1
    return log_normaliser + np.log(items) - first


@kernel
def teach_blend(arrays: Arrays, taste: Taste, rows: Rows, expected: Vectors, features: Vectors) -> None:
    weights, totals = arrays.weights[0], arrays.totals[0]
    inputs, hidden = np.empty((len(rows), SIGNALS), np.float32), np.empty((len(rows), HIDDEN), np.float32)
    errors = np.empty(len(rows), np.float32)
    for n, row in enumerate(rows):
        signals.fill(arrays, taste, row, features[n], inputs[n])
        errors[n] = blend.score(weights.learning, inputs[n], hidden[n])
    totals.k[30] += _to_errors(errors, expected, totals.serials, 0.1)
    totals.k[31] += 1
    gradient = np.zeros(blend.SHAPE, np.float32)
    for n in range(len(rows)):
        if abs(errors[n]) > 1e-4:
            blend.add_gradient(weights.learning, inputs[n], hidden[n], errors[n], gradient)
    blend.descend(weights.learning, weights.blend_squares, gradient, totals.k[1], 1 - 1e-5)
    # Requests are scored by the running mean of the parameters, which is steadier than the latest.
    weights.steps += 1
    part = np.float32(max(totals.k[2] / (weights.steps + totals.k[2]), 1e-5))
    for row in range(blend.SHAPE[0]):
        for column in range(blend.SHAPE[1]):
            weights.blend[row, column] += part * (weights.learning[row, column] - weights.blend[row, column])


@kernel
def teach_embeddings(
    arrays: Arrays,
    history: Rows,
    strengths: Vectors,
    query: Vectors,
    rows: Rows,
    expected: Vectors,
    steps: Steps,
    count: int,
    seed: int,
) -> int:
    """Adds to the `count` steps so far, and returns their new number."""
    weights, totals = arrays.weights[0], arrays.totals[0]
    errors, average = np.empty(len(rows), np.float32), (totals.interactions + 1) / totals.serials
    for n, row in enumerate(rows):
        target = arrays.embeddings[arrays.links[row, EMBEDDING_ROW]].target
        errors[n] = dot(query, target) + totals.k[3] * log((arrays.items[row].count + 1) / average)
        errors[n] += totals.k[4] * log(
            0.5 + totals.serials * signals.share(arrays.items[row], 1, totals.interactions)
        )
    totals.k[28] += _to_errors(errors, expected, totals.serials, 0.0)
    totals.k[29] += 1
    slope = np.zeros(DIMENSION, np.float32)
    # Each changed row is checkpointed. So small steps are taken only now and then, and made larger to match.
    least, owed = totals.k[5], random(seed, 4000)
    for n, row in enumerate(rows):
        embedded = arrays.links[row, EMBEDDING_ROW]
        if embedded:
            target = arrays.embeddings[embedded].target
            add_scaled(slope, errors[n], target)
            owed += min(abs(errors[n]) / least, 1)
            if owed >= 1:
                owed -= 1
                size = np.float32(errors[n] if n == 0 else max(errors[n], least))
                steps.rows[count], steps.is_source[count] = embedded, False
                for d in range(DIMENSION):
                    steps.gradients[count, d] = size * query[d]
                count += 1
    gradient = np.zeros((len(history), DIMENSION), np.float32)
    for k, row in enumerate(history):
        embedded = arrays.links[row, EMBEDDING_ROW]
        if embedded:
            source = arrays.embeddings[embedded].source
            add_product(gradient[k], strengths[k], slope, source)
            chance = min(totals.k[6] / (k + 1), 1)
            owed += chance
            if owed >= 1:
                owed -= 1
                steps.rows[count], steps.is_source[count] = embedded, True
                size = np.float32(strengths[k] / chance)
                for d in range(DIMENSION):
                    steps.gradients[count, d] = size * slope[d] * weights.places[k, d]
                count += 1
    blend.descend(
        weights.places[: len(history)], weights.place_squares[: len(history)], gradient, totals.k[7], 1 - 1e-5
    )
    return count


@kernel
def apply_steps(arrays: Arrays, steps: Steps, count: int) -> None:
    """Adagrad, with one sum for each vector."""
    k = arrays.totals[0].k
    for n in range(count):
        embedding, gradient = arrays.embeddings[steps.rows[n]], steps.gradients[n]
        square = dot(gradient, gradient) / DIMENSION
        if steps.is_source[n]:
            embedding.source_squares = squares = np.float32(k[11] * embedding.source_squares + square)
            vector = embedding.source
        else:
            embedding.target_squares = squares = np.float32(k[11] * embedding.target_squares + square)
            vector = embedding.target
        rate = np.float32(k[8] / np.sqrt(squares + k[9]))
        kept = np.float32(1 - rate * k[10])
        for d in range(DIMENSION):
            vector[d] = kept * vector[d] - rate * gradient[d]
