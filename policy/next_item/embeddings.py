"""Embeddings: a visitor is a weighted sum of their items' source vectors, which should match the next one's target.

The weights are learned too, for each place in the history and each dimension. So some dimensions follow the
last click and others the long run. Popularity is added to the score, and the vectors learn what it leaves.
"""

from typing import NamedTuple

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel
from policy.next_item import rivals, trends
from policy.next_item.layout import DIMENSION, EMBEDDING_ROW, LENGTH, Arrays, Record
from policy.next_item.vectors import add_product, add_scaled, descend, dot, log, random

SOURCE, TARGET = 0, 1

BY_POPULARITY, _BY_TREND = 0.5, 0.3  # the weights of their logs in the score
_FIRST_SPREAD = 0.3
_RATE, _PLACE_RATE, _WEIGHT_DECAY = 0.14, 0.02, 0.003
_KEPT_SQUARES = 0.9995
_LEAST_STEP = 0.05  # of a rival's target vector
_ALWAYS_TAUGHT = 3  # the source vectors of this many latest items. The k-th has a chance of this over k


class Steps(NamedTuple):
    """Room for one interaction's gradients, which wait here until their rows have been touched."""

    rows: Rows  # in the embeddings' table
    sides: Rows  # 0 for the source vector, 1 for the target
    gradients: Vectors

    @classmethod
    def empty(cls) -> "Steps":
        most = rivals.DRAWS + 1 + LENGTH
        return cls(np.zeros(most, np.intp), np.zeros(most, np.intp), np.zeros((most, DIMENSION), np.float32))


def first_place_weights() -> Vectors:
    """(LENGTH, DIMENSION): each dimension starts with its own memory, from a few items to the whole history."""
    weights = (1 - np.geomspace(0.7, 0.03, DIMENSION)) ** np.arange(LENGTH)[:, None]
    weights /= np.linalg.norm(weights, axis=0)
    # Products with less would be subnormal numbers, which are slow.
    return np.where(weights < 1e-3, 0, weights.round(4)).astype(np.float32)


@inner_kernel
def of(arrays: Arrays, row: int) -> Record:
    return arrays.embeddings[arrays.links[row, EMBEDDING_ROW]]


@inner_kernel
def add_query(arrays: Arrays, history: Rows, weights: Vectors, query: Vectors) -> None:
    places = arrays.weights[0].places
    for k in range(len(history)):
        add_product(query, weights[k], places[k], of(arrays, history[k]).vectors[SOURCE])


@kernel
def start(arrays: Arrays, row: int) -> None:
    vectors, serial = of(arrays, row).vectors, arrays.items[row].serial
    for d in range(DIMENSION):
        vectors[SOURCE, d] = _FIRST_SPREAD * (random(serial, 2048 + d) - 0.5)
        vectors[TARGET, d] = 0.5 * vectors[SOURCE, d]


@kernel
def plan_steps(
    arrays: Arrays, history: Rows, weights: Vectors, rows: Rows, expected: Vectors, steps: Steps
) -> int:
    """Teaches the places' weights, fills `steps` for the vectors, and returns how many there are.

    Every changed row is checkpointed. So a small step is taken only now and then, and made larger to match.
    """
    totals, shared = arrays.totals[0], arrays.weights[0]
    now, known = totals.interactions, totals.serials
    query, slope = np.zeros(DIMENSION, np.float32), np.zeros(DIMENSION, np.float32)
    add_query(arrays, history, weights, query)
    errors, by_trend = np.empty(len(rows), np.float32), known / trends.total(trends.SAMPLED, now)
    for n in range(len(rows)):
        item = arrays.items[rows[n]]
        errors[n] = dot(query, of(arrays, rows[n]).vectors[TARGET]) + BY_POPULARITY * log(item.count + 1)
        errors[n] += _BY_TREND * log(0.5 + by_trend * trends.faded(item, trends.SAMPLED, now))
    rivals.to_errors(errors, expected, known, 0.0)

    count, owed = 0, random(now, 1)
    for n in range(len(rows)):
        add_scaled(slope, errors[n], of(arrays, rows[n]).vectors[TARGET])
        owed += min(errors[n] / _LEAST_STEP, 1.0) if n else 1.0
        if owed >= 1:
            owed -= 1
            steps.rows[count], steps.sides[count] = arrays.links[rows[n], EMBEDDING_ROW], TARGET
            size = np.float32(max(errors[n], _LEAST_STEP) if n else errors[n])
            for d in range(len(query)):
                steps.gradients[count, d] = size * query[d]
            count += steps.rows[count] > 0
    gradient = np.zeros(DIMENSION, np.float32)
    for k in range(len(history)):
        chance = min(_ALWAYS_TAUGHT / (k + 1), 1.0)
        owed += chance
        if owed >= 1:
            owed -= 1
            steps.rows[count], steps.sides[count] = arrays.links[history[k], EMBEDDING_ROW], SOURCE
            size, source = np.float32(weights[k] / chance), of(arrays, history[k]).vectors[SOURCE]
            for d in range(len(query)):
                steps.gradients[count, d] = size * slope[d] * shared.places[k, d]
                gradient[d] = size * slope[d] * source[d]
            descend(shared.places[k], shared.place_squares[k], gradient, _PLACE_RATE)
            count += steps.rows[count] > 0
    return count


@inner_kernel
def take_steps(arrays: Arrays, steps: Steps, count: int) -> None:
    """Adagrad, with one slowly fading sum for each vector."""
    for n in range(count):
        embedding, side, gradient = arrays.embeddings[steps.rows[n]], steps.sides[n], steps.gradients[n]
        embedding.squares[side] = (
            _KEPT_SQUARES * embedding.squares[side] + dot(gradient, gradient) / DIMENSION
        )
        rate = np.float32(_RATE / np.sqrt(embedding.squares[side] + 0.01))
        kept, vector = np.float32(1 - rate * _WEIGHT_DECAY), embedding.vectors[side]
        for d in range(len(gradient)):
            vector[d] = kept * vector[d] - rate * gradient[d]
