import math

import pytest

from policy.worlds.base import CloudTruth, Response
from streams.offline.simulation.baseline import SmoothedCounts
from streams.offline.simulation.measures import Estimate, Tally, score_cloud


def test_clouds_are_scored_against_the_item_the_user_and_both():
    truth = CloudTruth("film", item_tags={"a", "b", "c"}, user_tags={"b", "c", "d", "e", "f"})
    precision, recall, ndcg = score_cloud(["a", "b", "x", "d", "e"], truth)
    assert (precision, recall) == (2 / 10, 3 / 5)
    assert ndcg == pytest.approx((1 / math.log2(3)) / (1 + 1 / math.log2(3)))
    assert score_cloud([*"0123456789", "b"], truth) == (0, 0, 0)


def test_a_run_reports_its_whole_its_last_quarter_and_its_cold_items():
    tally = Tally()
    for number in range(8):
        hit = float(number >= 5)
        cloud = (0.2, 0.4, 0.6) if number == 0 else None
        tally.add(Response([hit], [], [], expected=hit, best=1, random=0.25), number in (4, 5), cloud)
    run = tally.run(0)
    expected = {"reward_rate": 3 / 8, "reward_ratio": 1.5, "cold_reward_ratio": 2, "regret": 5}
    expected |= {"regret_ratio": 5 / 6, "late_regret_ratio": 0, "precision": 0.2, "recall": 0.4, "ndcg": 0.6}
    assert run.measures == pytest.approx(expected)
    assert run.of_random().measures["regret"] == 6
    assert "precision" not in run.of_random().measures


def test_rewards_of_both_signs_have_no_multiple_of_randoms():
    tally = Tally()
    for random in (0.3, -0.2):
        tally.add(Response([0.5], [], [], expected=0.5, best=1, random=random), False, None)
    assert "reward_ratio" not in tally.run(0).measures


def test_a_standard_error_needs_two_seeds():
    assert Estimate.of([1, 2, 6]) == pytest.approx((3, math.sqrt(7 / 3)))
    assert (str(Estimate.of([1, 2, 6])), str(Estimate.of([0.25]))) == ("3.00 ± 1.53", "0.250")


def test_smoothed_counts_put_shared_tags_first_and_fill_up_with_common_ones():
    counts = SmoothedCounts()
    for other in range(100):
        counts.count(f"user {other}", "another film", ["common", f"rare {other}"])
    counts.count("me", "another film", ["Shared", "mine"])
    for other in ("you", "them"):
        counts.count(other, "film", ["shared", "its"])
    cloud = counts.cloud("me", "film")
    assert (cloud[:4], len(cloud)) == (["shared", "its", "mine", "common"], 10)
