import numpy as np
import pytest
from scipy import stats

from benchmarks.peeking import Site, by_impression, by_user, first_call, ours, runs_of
from policy.experiments.lift import boundary, lift
from policy.experiments.rates import rate_interval
from policy.experiments.sample_ratio import MISMATCH_BELOW, sample_ratio_p
from policy.experiments.totals import Totals


def totals(users):
    total = Totals()
    for impressions, reward in users:
        total = total.plus(Totals.of_user(impressions, reward))
    return total


def crowd(count, chance, seed):
    return totals(
        (100, clicks) for clicks in np.random.default_rng(seed).binomial(100, chance, count).tolist()
    )


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_identical_policies_are_seldom_called_different_despite_daily_peeking(share):
    runs = runs_of(Site(2000, share, tail=1.3), 100, seed=102)
    wrong = {
        test: np.mean([first_call(run, test)[1] != 0 for run in runs])
        for test in (ours, by_user, by_impression)
    }
    assert wrong[ours] <= 0.05 < wrong[by_user] < wrong[by_impression]


def test_a_better_policy_is_found():
    runs = runs_of(Site(10_000, 0.5, tail=2.5, lift=0.25), 10, seed=103)
    assert [first_call(run, ours)[1] for run in runs] == [1] * 10


def test_a_random_walk_seldom_ever_crosses_the_boundary():
    times = 5000 * np.arange(1, 1001)
    walks = np.random.default_rng(101).normal(size=(2000, 1000)).cumsum(axis=1) / np.sqrt(np.arange(1, 1001))
    crossed = (np.abs(walks) > [boundary(time, 0.05) for time in times]).any(axis=1)
    assert 0.015 < crossed.mean() <= 0.05


def test_the_lift_and_the_difference_agree_and_change_sign_with_the_groups():
    control, treated = crowd(2000, 0.05, 1), crowd(2000, 0.06, 2)
    found = lift(control, treated)
    assert (found.verdict, lift(treated, control).verdict) == ("better", "worse")
    assert 0 < found.relative.low < 0.2 < found.relative.high < 0.35
    assert 0 < found.difference.low < 0.01 < found.difference.high


def test_one_heavy_user_in_a_small_group_decides_nothing():
    robot = Totals.of_user(1_000_000, 900_000)
    assert lift(crowd(5000, 0.05, 1), crowd(250, 0.05, 2).plus(robot)).verdict == "no difference yet"


@pytest.mark.parametrize(
    ("control", "treated"),
    [(Totals(), Totals()), (crowd(500, 0.05, 1), crowd(49, 0.5, 2)), (crowd(500, 0, 1), crowd(500, 0, 2))],
)
def test_few_users_or_no_clicks_are_too_early(control, treated):
    assert lift(control, treated) == ("too early", None, None)


def test_a_control_without_reward_has_a_difference_and_no_relative_lift():
    found = lift(crowd(500, 0, 1), crowd(500, 0.05, 2))
    assert (found.verdict, found.relative) == ("better", None)


def test_groups_that_do_not_fit_their_shares_are_found():
    assert sample_ratio_p([100, 300, 200], [1 / 3] * 3) < MISMATCH_BELOW
    assert sample_ratio_p([90_000, 5500], [0.95, 0.05]) < MISMATCH_BELOW
    assert sample_ratio_p([0, 0], [0.95, 0.05]) == sample_ratio_p([9510, 490], [0.95, 0.05]) == 1


def test_the_sample_ratio_p_value_survives_peeking():
    treated = np.random.default_rng(101).binomial(100, 0.05, (400, 100)).cumsum(axis=1).tolist()
    least = [
        min(sample_ratio_p([100 * day - n, n], [0.95, 0.05]) for day, n in enumerate(run, 1))
        for run in treated
    ]
    assert 0 < np.mean(np.less(least, 0.1)) <= 0.1


@pytest.mark.parametrize("clicks", [0, 1, 40, 1000])
def test_the_interval_of_a_rate_of_clicks_is_close_to_wilsons(clicks):
    wilson = stats.binomtest(clicks, 1000).proportion_ci(method="wilson")
    assert rate_interval(1000, clicks, clicks) == pytest.approx((clicks / 1000, *wilson), abs=1e-3)


def test_the_interval_of_a_rate_scales_with_the_rewards():
    assert rate_interval(1000, 40 * 25, 40 * 25**2) == pytest.approx(
        25 * np.array(rate_interval(1000, 40, 40))
    )
