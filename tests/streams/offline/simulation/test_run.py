import json
from dataclasses import replace

import numpy as np
import pytest

from infra.datasets.load import load_dataset
from policy.base import Sizes
from policy.features.fields import Fields
from policy.features.fitted import fit_projections
from policy.features.layers import ClickModel, Layer
from policy.worlds.feed import Feed
from policy.worlds.photos import photo_audience
from policy.worlds.protocols import OneAmongMany
from policy.worlds.recipes import Recipes
from schemas.errors import UserError
from streams.features.files import write_set_file
from streams.offline.simulation.run import configured_for, simulate, simulate_baseline
from streams.offline.simulation.trained import trained_audience
from streams.settings import check_config
from tests.support.films import write_films


def config(kind="linucb", **tables):
    return check_config({"policies": {"main": {"kind": kind}}, **tables})


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return load_dataset(write_films(tmp_path_factory.mktemp("films")))


def test_the_default_policy_climbs_clearly_above_random_among_the_recipes():
    assert simulate(Recipes(1), check_config({}), 800).value("reward_ratio", since=0.5) > 1.5


def test_uniform_slates_earn_randoms_reward():
    run = simulate(Recipes(1), config("uniform", slate={"explanation_tags": 0}), 600)
    assert run.value("regret_ratio") == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("run", [simulate, simulate_baseline])
def test_feedback_that_has_not_come_yet_teaches_nothing(films, run):
    prompt = run(OneAmongMany(films, 1), config()).measures
    never = run(OneAmongMany(films, 1), config(), delay=1e12).measures
    assert never["precision"] == 0 < prompt["precision"]
    assert never["reward_ratio"] < prompt["reward_ratio"]


@pytest.mark.parametrize("run", [simulate, simulate_baseline])
def test_a_cloud_is_scored_before_its_tags_are_learned(films, run):
    unique = replace(films, tags={pair: [f"only by {pair}"] for pair in films.tags})
    assert run(OneAmongMany(unique, 1), config(), 150).value("ndcg") == 0


def test_sparsity_loses_its_share_of_the_taggings(films):
    precision = [
        simulate_baseline(OneAmongMany(films, 1), config(), tag_sparsity=lost).value("precision")
        for lost in (0, 0.9, 1)
    ]
    assert precision[0] > precision[1] > precision[2] == 0


def test_no_policy_learns_in_the_feed_before_its_hand_over():
    def ratio(hand_over):
        feed = Feed(photo_audience(0, users=20, items=200), 1, items_per_day=20)
        feed.hand_over = hand_over
        quiet = config(slate={"explanation_tags": 0, "cooldown": 0})
        return simulate(feed, quiet, 150).value("regret_ratio", since=0.5)

    assert ratio(3600) < 0.8 < ratio(1e12)


def test_the_configuration_overrides_only_the_keys_that_it_sets():
    feed = Feed(photo_audience(0, users=5, items=5), 1)
    slate = configured_for(feed, config(slate={"candidates": 50})).slate
    assert (slate.candidates, slate.cooldown_scope, slate.max_item_age) == (50, "everyone", 7 * 86400)


@pytest.fixture
def click_model(tmp_path):
    """Its logit is ten times the first coordinate of the item's vector, where that is positive."""
    embeddings = [np.ones(2, np.float32)]
    fitted = fit_projections(Fields(fields=()), Fields(fields=()), embeddings, None, Sizes(8, 8))
    hidden = np.zeros((sum(fitted.sizes), 1), np.float32)
    hidden[fitted.sizes.user] = 1
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    fitted.click_model = ClickModel(Layer(hidden, zero), 10 * one, zero)
    write_set_file(fitted, tmp_path / "clicks.safetensors")
    return tmp_path / "clicks.safetensors"


def write_events(path, *events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def test_a_trained_click_model_judges_the_platforms_own_items(tmp_path, click_model):
    events = write_events(
        tmp_path / "platform.jsonl",
        {"type": "user", "user_id": "u"},
        {"type": "item", "item_id": "dull"},
        {"type": "item", "item_id": "fine"},
        {"type": "item", "item_id": "fine", "embedding": [1, 0]},
        {"type": "item", "item_id": "gone", "removed": True},
        {"type": "request", "request_id": "r"},
    )
    audience = trained_audience(click_model, events, None, config())
    assert [(item.item_id, item.embedding) for item in audience.items] == [("dull", None), ("fine", [1, 0])]
    assert audience.chances(0, np.arange(2)) == pytest.approx([0.5, 1], abs=1e-4)
    run = simulate(Feed(audience, 1, items_per_day=20), config(slate={"cooldown": 0}), 80)
    assert run.value("reward_rate", since=0.5) > 0.95


def test_a_bad_line_of_the_audience_is_named(tmp_path, click_model):
    events = write_events(tmp_path / "platform.jsonl", {"type": "user", "user_id": "u"}, {"type": "item"})
    with pytest.raises(UserError, match="line 2: item_id"):
        trained_audience(click_model, events, None, config())
