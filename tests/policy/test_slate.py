from collections import Counter

import numpy as np
import pytest

from policy.slate import SlateDraw
from policy.variety import Caps


def caps_of(*fields):
    """From each field's values by candidate, and its cap."""
    return Caps.of(
        (np.cumsum([0, *map(len, values)]), np.array([*map(ord, "".join(values))], int), cap)
        for values, cap in fields
    )


def greedy(scores, size, fields, pinned):
    taken = list(pinned)
    for candidate in np.argsort(-scores):
        if (
            candidate not in taken
            and len(taken) < size
            and all(
                sum(value in values[other] for other in taken) < cap
                for values, cap in fields
                for value in values[candidate]
            )
        ):
            taken.append(candidate)
    return taken[len(pinned) :]


def random_case(rng):
    count, size = rng.integers(1, 12), rng.integers(1, 7)
    fields = [
        (
            ["".join(rng.choice(list("abcd"), rng.integers(most + 1))) for _ in range(count)],
            rng.integers(1, 4),
        )
        for most in rng.integers(1, 4, rng.integers(1, 3))
    ]
    pinned = rng.integers(min(count, size, 2) + 1)
    pins = dict(zip(rng.permutation(size)[:pinned].tolist(), rng.permutation(count).tolist(), strict=False))
    return count, size, fields, pins


def test_no_slate_breaks_a_cap_and_each_logs_its_items_chances():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count, size, fields, pins = random_case(rng)
        scores, epsilon = rng.integers(3, size=count).astype(float), rng.choice([0, 0.4, 1])
        draw = SlateDraw(scores, size, epsilon, rng, pins, caps_of(*fields))
        slate, chances = draw.select(), draw.position_probabilities()
        assert len(set(slate.chosen)) == len(draw) == len(chances) <= size
        assert chances.sum(axis=1) == pytest.approx(1)
        assert slate.probabilities == pytest.approx(chances[range(len(draw)), slate.chosen])
        assert min(slate.probabilities, default=1) > 0
        for values, cap in fields:
            by_pins = Counter(value for each in pins.values() for value in set(values[each]))
            counts = Counter(value for each in slate.chosen for value in set(values[each]))
            assert all(used <= max(cap, by_pins[value]) for value, used in counts.items())


def test_without_exploration_each_position_takes_the_best_that_the_caps_allow():
    rng = np.random.default_rng(1)
    for _ in range(200):
        count, size, fields, pins = random_case(rng)
        scores = rng.random(count)
        slate = SlateDraw(scores, size, 0, rng, pins, caps_of(*fields)).select()
        assert [each for each in slate.chosen if each not in pins.values()] == greedy(
            scores, size, fields, pins.values()
        )
        assert slate.probabilities == pytest.approx([1] * len(slate.chosen))


@pytest.mark.parametrize(
    ("scores", "epsilon", "fields", "pins"),
    [
        ([5, 4, 3, 2, 1, 0], 0.5, [(["a", "a", "a", "a", "b", ""], 2)], {}),
        ([1, 0, 0, 0, 0, 0], 0.2, [(["a", "a", "a", "a", "b", "b"], 2)], {}),
        ([0] * 6, 0, [(["a", "a", "a", "b", "b", ""], 1)], {}),
        ([2, 1, 1, 1, 1, 0], 0.4, [(["ab", "a", "bc", "c", "c", "d"], 2), (list("xyyzzx"), 1)], {1: 5}),
        ([3, 2, 1, 1, 0, 0], 0.3, [], {0: 4}),
    ],
)
def test_slates_come_as_often_as_their_probabilities_say(scores, epsilon, fields, pins):
    rng, counts, draws = np.random.default_rng(0), np.zeros((3, 6)), 1200
    scores, caps = np.array(scores, float), caps_of(*fields) if fields else None
    expected = SlateDraw(scores, 3, epsilon, rng, pins, caps).position_probabilities()
    for _ in range(draws):
        slate = SlateDraw(scores, 3, epsilon, rng, pins, caps).select()
        assert np.allclose(slate.probabilities, expected[range(3), slate.chosen])
        counts[range(3), slate.chosen] += 1
    assert (np.abs(counts - draws * expected) <= 4 * np.sqrt(draws * expected * (1 - expected)) + 1e-6).all()


def test_exploration_reaches_the_items_that_a_cap_holds_back():
    draw = SlateDraw(np.arange(20.0), 5, 0.1, np.random.default_rng(0), caps=caps_of((["a"] * 20, 2)))
    assert len(draw) == 2
    assert (draw.position_probabilities() > 0).all()


def test_pins_move_up_in_a_short_slate():
    draw = SlateDraw(np.array([0.0, 1, 2]), 9, 0, np.random.default_rng(0), {7: 2, 4: 0})
    assert (draw.select().chosen.tolist(), draw.pinned_positions) == ([1, 0, 2], [1, 2])
