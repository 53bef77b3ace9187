from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.selection import position_probabilities, select


def enumerated(scores, size, epsilon):
    """Every item's chance at every position, from the chance of every possible slate."""
    chances = np.zeros((size, len(scores)))
    for slate in permutations(range(len(scores)), size):
        left, chance = set(range(len(scores))), 1.0
        for item in slate:
            best = [other for other in left if scores[other] == max(scores[n] for n in left)]
            chance *= epsilon / len(left) + (1 - epsilon) * (item in best) / len(best)
            left.remove(item)
        chances[range(size), slate] += chance
    return chances


@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=6),
    st.integers(1, 4),
    st.sampled_from([0, 0.01, 0.3, 1]),
    st.integers(0, 99),
)
def test_probabilities_equal_an_enumeration_of_all_slates(scores, size, epsilon, seed):
    expected = enumerated(scores, min(size, len(scores)), epsilon)
    scores = np.array(scores, float)
    assert position_probabilities(scores, size, epsilon) == pytest.approx(expected)
    slate = select(scores, size, epsilon, np.random.default_rng(seed))
    assert len(set(slate.chosen)) == len(expected)
    assert slate.probabilities == pytest.approx(expected[range(len(expected)), slate.chosen])


@pytest.mark.parametrize(
    ("scores", "epsilon"), [([3, 1, 2, 0, 5], 0.4), ([1, 1, 2, 1, 0], 0.2), ([0] * 5, 0)]
)
def test_slates_come_as_often_as_their_probabilities_say(scores, epsilon):
    rng, counts = np.random.default_rng(0), np.zeros((3, 5))
    for _ in range(4000):
        counts[range(3), select(np.array(scores, float), 3, epsilon, rng).chosen] += 1
    assert counts / 4000 == pytest.approx(enumerated(scores, 3, epsilon), abs=0.025)


def test_without_exploration_the_best_come_in_order_for_certain():
    slate = select(np.array([0.2, 0.9, -1e9, 0.5]), 3, 0, np.random.default_rng(0))
    assert (slate.chosen.tolist(), slate.probabilities, slate.explored) == ([1, 3, 0], [1] * 3, [False] * 3)


def test_an_item_logs_one_probability_whether_or_not_others_were_explored():
    scores = np.arange(6.0)
    slates = [select(scores, 3, 0.3, np.random.default_rng(seed)) for seed in range(50)]
    assert {any(slate.explored) for slate in slates} == {True, False}
    assert len({slate.probabilities[0] for slate in slates if slate.chosen[0] == 5}) == 1


def test_no_candidates_make_an_empty_slate():
    assert len(select(np.zeros(0), 3, 0.5, np.random.default_rng(0)).chosen) == 0
