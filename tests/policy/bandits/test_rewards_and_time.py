import math

import numpy as np
import pytest

from policy.base import Sizes
from policy.conformance import Sandbox, Subject
from policy.conformance.market import Market
from policy.conformance.subject import scores_of
from schemas.errors import UserError
from schemas.log import Item
from streams.settings import check_config

LINEAR = ["linucb", "linear_epsilon_greedy", "disjoint_linucb", "hybrid_linucb"]
EXACT = [*LINEAR, "epsilon_greedy", "thompson", "ucb1"]
SHOES = {"boots": [1, 0], "sandals": [0, 1]}
DAY = 86400


@pytest.fixture(params=[*EXACT, "neural_ucb"])
def kind(request):
    if request.param == "neural_ucb":
        pytest.importorskip("torch")
    return request.param


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("kind", EXACT)
def test_a_correction_equals_an_on_time_click(kind, features):
    market = Market(features)
    on_time, late = (Subject(kind).model(market.sizes) for _ in range(2))
    corrections = []
    for visit in range(60):
        user, shown = visit % 12, market.rng.choice(20, 3, replace=False)
        rewards = market.clicks(user, shown) * market.rng.random(3)
        on_time.apply(market.outcome(visit, user, shown, rewards))
        late.apply(market.outcome(visit, user, shown, 0 * rewards))
        corrections.append(market.outcome(visit, user, shown, rewards, late=True))
    assert market.scores(late, 0) != pytest.approx(market.scores(on_time, 0), abs=1e-3)
    for correction in reversed(corrections):
        late.apply(correction)
    assert market.scores(late, 0) == pytest.approx(market.scores(on_time, 0), abs=1e-8)
    assert late.impressions == on_time.impressions


@pytest.mark.parametrize("kind", ["disjoint_linucb", "hybrid_linucb", "epsilon_greedy", "ucb1"])
def test_a_correction_does_not_bring_back_a_removed_item(kind):
    shop = Sandbox(kind, SHOES)
    shop.show("ann", {"boots": 0, "sandals": 0})
    shop.model.apply(Item("boots", 0, 0.0, 0.0, removed=True))
    before = shop.scores("ann")
    shop.correct("ann", {"boots": 1})
    assert shop.scores("ann") == before


@pytest.mark.parametrize(("low", "high"), [(-5, -2), (20, 300), (-1e9, 1e9)])
def test_rewards_need_not_be_clicks(kind, low, high):
    if kind == "thompson":
        low, high = 0.2, 0.8
    shop = Sandbox(kind, SHOES)
    shop.show("ann", {"boots": low, "sandals": high}, times=60)
    assert shop.ranking("ann") == ["sandals", "boots"]


@pytest.mark.parametrize("kind", [*LINEAR, "epsilon_greedy", "ucb1"])
def test_a_huge_reward_that_is_taken_back_leaves_no_trace(kind):
    clean, strayed = Sandbox(kind, SHOES), Sandbox(kind, SHOES)
    clean.show("ann", {"boots": 0, "sandals": 1})
    strayed.show("ann", {"boots": 1e9, "sandals": 1})
    strayed.correct("ann", {"boots": -1e9})
    assert strayed.scores("ann") == pytest.approx(clean.scores("ann"), abs=1e-6)


def test_thompson_clips_a_stray_reward_and_says_why_once(caplog):
    clean, strayed = Sandbox("thompson", SHOES), Sandbox("thompson", SHOES)
    clean.show("ann", {"boots": 1, "sandals": 0}, times=3)
    assert not caplog.records
    strayed.show("ann", {"boots": 1e9, "sandals": -7}, times=3)
    assert strayed.scores("ann") == clean.scores("ann")
    assert ["between 0 and 1" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("reward", [5, -1])
def test_configured_rewards_that_thompson_cannot_take_are_refused(reward):
    join = {"rewards": {"like": 0.5, "buy": reward}}
    check_config({"join": join, "policies": {"main": {"kind": "ucb1"}}})
    with pytest.raises(
        UserError, match=f"policies.main: thompson takes rewards from 0 to 1.* {reward} for 'buy'"
    ):
        check_config({"join": join, "policies": {"main": {"kind": "thompson"}}})


def test_ucb1_follows_its_formula_and_tries_new_items_first():
    shop = Sandbox("ucb1", ["boots", "sandals", "wellies"])
    shop.show("ann", {"boots": 50, "sandals": 0})
    shop.show("ann", {"boots": 10}, times=3)
    scores = shop.scores("ann")
    assert scores["boots"] == pytest.approx(20 + math.sqrt(2 * math.log(5) / 4))
    assert scores["sandals"] == pytest.approx(math.sqrt(2 * math.log(5)))
    assert shop.ranking("ann")[0] == "wellies"


@pytest.mark.parametrize(("half_life", "best"), [(None, "boots"), ("1d", "sandals")])
def test_only_a_kind_that_forgets_follows_a_change_of_taste(kind, half_life, best):
    shop = Sandbox(kind, SHOES, half_life=half_life)
    shop.show("ann", {"boots": 1, "sandals": 0}, times=120)
    shop.time = 10 * DAY
    shop.show("ann", {"boots": 0, "sandals": 1}, times=30)
    assert shop.ranking("ann")[0] == best


@pytest.mark.parametrize("kind", ["linucb", "disjoint_linucb", "epsilon_greedy", "ucb1"])
def test_evidence_of_an_idle_item_halves_in_a_half_life(kind):
    fading, halved = Sandbox(kind, SHOES, half_life="1d"), Sandbox(kind, SHOES)
    fading.show("ann", {"boots": 1}, times=8)
    fading.scores("ann")
    fading.time = DAY
    halved.show("ann", {"boots": 1}, times=4)
    for shop in (fading, halved):
        shop.show("ann", {"sandals": 1})
    assert fading.scores("ann") == pytest.approx(halved.scores("ann"))


def test_no_candidates_get_no_scores(kind):
    market = Market()
    nobody = market.candidates.take(np.arange(0))
    assert scores_of(Subject(kind).model(market.sizes), "ann", market.users[0], nobody).shape == (0,)


def test_forgetting_everything_leaves_finite_scores(kind):
    shop = Sandbox(kind, SHOES, half_life=1)
    shop.show("ann", {"boots": 1, "sandals": 0}, times=10)
    shop.time = 1e9
    shop.show("ann", {"sandals": 0}, times=10)
    assert np.isfinite(list(shop.scores("ann").values())).all()


@pytest.mark.parametrize(
    "parameters",
    [{"half_life": 0}, {"half_life": "soon"}, {"alpha": -1}, {"regularization": 0}, {"alhpa": 1}],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(UserError, match=f"policies.main.*{next(iter(parameters))}"):
        check_config({"policies": {"main": {"kind": "linucb", **parameters}}})


def test_defaults_are_those_that_the_survey_tuned(kind):
    tuned = {
        "linear_epsilon_greedy": {"epsilon": 0.001, "regularization": 0.1},
        "linucb": {"alpha": 0.1, "regularization": 1},
        "disjoint_linucb": {"alpha": 0.1, "regularization": 0.1},
        "hybrid_linucb": {"alpha": 0.1, "regularization": 10},
        "neural_ucb": {"alpha": 0.1, "regularization": 1, "learning_rate": 0.01, "hidden": 20},
        "epsilon_greedy": {"epsilon": 0.001, "initial_value": 0.25},
        "thompson": {"prior_successes": 1, "prior_failures": 100},
        "ucb1": {"initial_value": 1},
    }
    policy = Subject(kind).model(Sizes(2, 2)).policy
    defaults = policy.parameters.model_dump() | {"epsilon": policy.default_epsilon}
    assert ({"epsilon": 0} | tuned[kind]).items() <= defaults.items()
