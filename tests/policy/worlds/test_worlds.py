from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from infra.datasets.load import load_dataset
from policy.worlds.base import Visit
from policy.worlds.feed import POOL_AGE, Feed
from policy.worlds.latent import LatentWorld
from policy.worlds.photos import photo_audience
from policy.worlds.protocols import OneAmongMany, RatedItems
from policy.worlds.recipes import Recipes
from policy.worlds.tag_features import with_tag_features
from schemas.errors import UserError
from schemas.events import ItemEvent, Request
from tests.support.films import write_films

AUDIENCE = photo_audience(0, users=20, items=100)
WORLDS = {
    "recipes": lambda data, seed: Recipes(seed),
    "latent": lambda data, seed: LatentWorld(seed, 4, users=10, items=50, tags=40),
    "feed": lambda data, seed: Feed(AUDIENCE, seed, items_per_day=10, visits_per_day=20),
    "1+24": lambda data, seed: OneAmongMany(data, seed),
    "1+24-hard": lambda data, seed: OneAmongMany(data, seed, hard=True),
    "rated": lambda data, seed: RatedItems(data, seed),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return load_dataset(write_films(tmp_path_factory.mktemp("films")))


@pytest.fixture(params=WORLDS)
def make(request, data):
    return lambda seed: WORLDS[request.param](data, seed)


def visits(world, rounds=None):
    return (event for event in world.events(rounds) if isinstance(event, Visit))


def first(visit):
    return visit.respond(visit.offered[: visit.size])


def liked_items(data):
    liked = defaultdict(set)
    for user, item in zip(data.user[data.liked], data.item[data.liked], strict=True):
        liked[data.users[user].user_id].add(data.items[item].item_id)
    return liked


def test_visits_answered_late_and_backwards_do_the_same(make):
    in_turn = [first(visit) for visit in visits(make(1), 60)]
    backwards = [first(visit) for visit in reversed(list(visits(make(1), 60)))]
    assert len(in_turn) == 60
    assert backwards[::-1] == in_turn
    assert [first(visit) for visit in visits(make(2), 60)] != in_turn


def test_events_are_valid_and_in_time_order(make):
    events = list(make(1).events(30))
    assert [event.time for event in events] == sorted(event.time for event in events)
    for visit in visits(make(1), 30):
        assert Request.model_validate(visit.request.model_dump()).model_dump() == visit.request.model_dump()


def test_the_best_slate_has_no_regret_and_random_slates_earn_what_is_expected_of_them(make):
    rng, earned, expected = np.random.default_rng(0), [], []
    for visit in visits(make(1), 300):
        best = visit.respond(
            [visit.offered[i] for i in np.argsort(-visit.means(visit.offered))[: visit.size]]
        )
        assert best.expected == pytest.approx(best.best)
        response = visit.respond(rng.choice(visit.offered, visit.size, replace=False).tolist())
        assert sum(click.reward for click in response.clicks) == pytest.approx(sum(response.rewards))
        earned.append(sum(response.rewards))
        expected.append(response.random)
    assert abs(np.mean(earned) - np.mean(expected)) < 3 * np.std(earned) / np.sqrt(len(earned))


def test_latent_tags_are_the_best_one_with_its_noisy_fit():
    world = LatentWorld(1, 4, users=10, items=50, tags=40)
    errors = []
    for visit in visits(world, 300):
        [tagging] = first(visit).tags
        fit = world.user_fit[int(tagging.user_id)] + world.item_fit[int(tagging.item_id)]
        assert tagging.tags == [f"tag{fit.argmax()}"]
        errors.append(tagging.reward - fit.max())
    assert np.std(errors) == pytest.approx(0.1, rel=0.15)


def test_the_feed_offers_the_last_seven_days_items():
    published = {}
    for event in Feed(AUDIENCE, 1, items_per_day=10, visits_per_day=20).events(200):
        if isinstance(event, ItemEvent):
            published[event.item_id] = event.published
        elif isinstance(event, Visit):
            assert event.offered == [
                item for item, time in published.items() if time >= event.time - POOL_AGE
            ]
            assert len(event.offered) in (70, 71)
    assert len(published) > len(AUDIENCE.items)


def test_hiding_the_feeds_images_changes_no_click():
    seeing, blind = Feed(AUDIENCE, 1, items_per_day=10), Feed(AUDIENCE, 1, items_per_day=10, images=False)
    for world, has_images in ((seeing, True), (blind, False)):
        assert {bool(e.embedding) for e in world.events(1) if isinstance(e, ItemEvent)} == {has_images}
    assert [first(visit) for visit in visits(seeing, 20)] == [first(visit) for visit in visits(blind, 20)]


@pytest.mark.parametrize("hard", [False, True])
def test_each_like_is_offered_once_among_24_that_its_user_never_liked(data, hard):
    liked, offered, places, likes = liked_items(data), [], set(), Counter()
    for visit in visits(OneAmongMany(data, 1, hard=hard)):
        [item_id] = liked[visit.user_id] & set(visit.offered)
        assert len(set(visit.offered)) == 25
        assert visit.respond([item_id]).rewards == [1.0]
        assert visit.cold == (likes[item_id] < 5)
        likes[item_id] += 1
        offered.append((visit.user_id, item_id))
        places.add(visit.offered.index(item_id))
    assert places == set(range(25))
    in_time = [pair for pair in np.argsort(data.time) if data.liked[pair]]
    assert offered == [(data.users[data.user[p]].user_id, data.items[data.item[p]].item_id) for p in in_time]


def test_only_the_hard_form_keeps_to_items_that_someone_liked(data):
    popular = set().union(*liked_items(data).values())
    for hard in (False, True):
        assert (
            all(popular >= set(visit.offered) for visit in visits(OneAmongMany(data, 1, hard=hard))) == hard
        )


def test_a_user_who_liked_nearly_everything_gets_fewer_others(tmp_path):
    small = load_dataset(write_films(tmp_path, users=1, films=60))
    assert {len(visit.offered) for visit in visits(OneAmongMany(small, 1))} == {11}
    assert {len(visit.offered) for visit in visits(OneAmongMany(small, 1, hard=True))} == {1}


def test_tags_on_the_liked_item_come_even_when_it_is_missed(data):
    tagged = [visit for visit in visits(OneAmongMany(data, 1)) if visit.truth]
    assert len(tagged) == len(data.tags)
    for visit in tagged:
        response = visit.respond([next(item for item in visit.offered if item != visit.truth.item_id)])
        assert (response.clicks, [tagging.item_id for tagging in response.tags]) == (
            [],
            [visit.truth.item_id],
        )


@pytest.mark.parametrize("repeats", [True, False])
def test_a_rated_item_comes_again_only_with_repeats(data, repeats):
    shown = Counter()
    for visit in visits(RatedItems(data, 1, repeats=repeats)):
        shown[visit.user_id, visit.offered[0]] += 1
        assert first(visit).random == 15 / 25
    assert (max(shown.values()) > 1) == repeats


def test_tag_features_follow_the_tags_and_say_that_they_leak(data):
    leaky = with_tag_features(data)
    by_tag = {tags[0]: item for (_, item), tags in data.tags.items()}
    for (_, item), [tag] in data.tags.items():
        for other_tag, other in by_tag.items():
            assert np.allclose(leaky.items[item].embedding, leaky.items[other].embedding) == (
                tag == other_tag
            )
    assert "leak" in leaky.name
    with pytest.raises(UserError, match="too few tags"):
        with_tag_features(replace(data, tags={}))
