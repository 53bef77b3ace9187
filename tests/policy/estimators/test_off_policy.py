import numpy as np
import pytest

from policy.base import Sizes
from policy.candidates import Candidates
from policy.estimators.intervals import ratio_interval
from policy.estimators.off_policy import Impressions, OffPolicy
from policy.estimators.reward_model import RewardModel
from policy.selection import position_probabilities, select

MEANS = np.array([0.5, 0.1, 0.4, 0.05, 0.3, 0.2]) * np.array([[1.0], [0.5]])  # by position and item
LOGGING, TARGET, POSITIONS = np.array([3.0, 3, 2, 1, 0, 0]), np.array([5.0, 0, 1, 2, 6, 3]), np.arange(2)


def simulated(rng, decisions, epsilon):
    chances, guesses, estimator = position_probabilities(TARGET, 2, 0.1), MEANS[::-1] + 0.1, OffPolicy()
    expected = (chances * guesses).sum(axis=1)
    for _ in range(decisions):
        chosen, probabilities, _ = select(LOGGING, 2, epsilon, rng)
        rewards = (rng.random(2) < MEANS[POSITIONS, chosen]).astype(float)
        estimator.add(
            Impressions(
                rewards,
                np.array(probabilities),
                chances[POSITIONS, chosen],
                guesses[POSITIONS, chosen],
                expected,
            )
        )
    return estimator.result(), (chances * MEANS).sum() / 2


def test_the_intervals_of_ips_and_dr_cover_the_truth_though_the_reward_model_is_wrong():
    runs = [simulated(np.random.default_rng(seed), 250, 0.6) for seed in range(200)]
    covered = {
        name: np.mean(
            [result.estimates[name].low <= truth <= result.estimates[name].high for result, truth in runs]
        )
        for name in ("ips", "dr", "dm")
    }
    assert 0.9 <= covered["ips"] < 1 and 0.9 <= covered["dr"] < 1
    assert covered["dm"] == 0


@pytest.mark.parametrize(("epsilon", "answers"), [(0.0, False), (0.005, False), (0.6, True)])
def test_a_log_that_explored_too_little_says_so(epsilon, answers):
    assert (not simulated(np.random.default_rng(0), 1500, epsilon)[0].doubts) == answers


@pytest.mark.parametrize(
    ("clip", "expected"), [(None, [2, 8 / 9, 0.25, 1.375, 2 / 3]), (2, [1, 0.8, 0.25, 0.75, 2 / 3])]
)
def test_each_estimator_is_its_formula_and_only_clips_when_asked(clip, expected):
    estimator = OffPolicy(clip)
    for values in [(1, 0.1, 0.4, 0.375, 0.3), (0, 0.4, 0.2, 0.5, 0.2)]:
        estimator.add(Impressions(*np.array(values)[:, None]))
    assert [each.value for each in estimator.result().estimates.values()] == pytest.approx(expected)


def test_an_interval_reaches_further_on_the_side_of_the_rare_large_terms():
    value, low, high = ratio_interval(np.r_[np.zeros(990), np.ones(10)], np.ones(1000))
    assert high - value > 1.3 * (value - low) > 0


def test_the_reward_model_learns_who_likes_what_and_the_effect_of_position():
    rng, model = np.random.default_rng(0), RewardModel(Sizes(2, 2))
    vectors = np.eye(2, dtype=np.float32)
    items = Candidates.of(["a", "b"], vectors)
    for _ in range(1500):
        user, order = rng.integers(2), rng.permutation(2)
        model.learn(
            vectors[user], items.take(order), POSITIONS, 0.3 + 0.4 * (order == user) - 0.2 * POSITIONS
        )
    np.testing.assert_allclose(
        model.predict(vectors[0], items, POSITIONS), [[0.7, 0.3], [0.5, 0.1]], atol=0.04
    )
