import json

import numpy as np
import pytest

from policy.base import Sizes
from policy.candidates import Candidates
from policy.clouds.choice import LONG_SHOT
from policy.clouds.clouds import CloudRules
from policy.model import Model, ModelSpec
from policy.visitor import Visitor
from schemas import limits
from schemas.config.loop import CloudsConfig
from schemas.log import Interaction, Item, Tagging, TagUse, User
from schemas.tags import tag_key


class Site:
    """A model, with the join's memory of who tagged what."""

    def __init__(self, kind="uniform", evict_after=None, **parameters):
        spec = ModelSpec(
            kind=kind, parameters=parameters, features="f", sizes=Sizes(2, 2), evict_after=evict_after
        )
        self.model, self.time, self.given, self.vectors = Model(spec), 0.0, set(), {}

    def list(self, item, *tags, removed=False, vector=(0, 0)):
        self.vectors[item], vectors = vector, {"f": np.array(vector, np.float32).tobytes()}
        self.model.apply(Item(item, 0, self.time, 0.0, tags=[*tags], removed=removed, vectors=vectors))

    def click(self, user, *items, reward=1.0):
        for item in items:
            self.model.apply(Interaction(user, None, item, self.time, reward))

    def tag(self, user, item, *tags, change=1, **fields):
        uses = []
        for spelling in tags:
            key = tag_key(spelling)
            self.given ^= {(user, key, item)}
            elsewhere = any(given[:2] == (user, key) and given[2] != item for given in self.given)
            uses.append(TagUse(key, spelling, change, 0 if elsewhere else change))
        self.model.apply(Tagging(user, item, self.time, uses, **fields))

    def withdraw(self, user, item, *tags):
        self.tag(user, item, *tags, change=-1)

    def cloud(self, item, user=None, size=10, **rules):
        rules = {"min_chance": 0.01} | rules  # so that a guess that should not be made is seen
        ids, clouds = list({item: None} | self.vectors), self.model.clouds
        catalogue = Candidates.of(ids, np.array([self.vectors.get(each, (0, 0)) for each in ids], np.float32))
        profile = self.model.next_item.profile(Visitor(user), self.time, catalogue)
        items, rules = catalogue.at(np.zeros(1, np.intp)), CloudRules(CloudsConfig(**rules))
        asked = user, np.zeros(2, np.float32), items, size, rules, profile
        [cloud] = clouds.explain(*asked)
        weights = [entry["weight"] for entry in json.loads(json.dumps(cloud, allow_nan=False))]
        assert weights == sorted(weights, reverse=True)
        assert all(0 < weight <= 1 for weight in weights)
        self.guessed = {entry["tag"] for entry in cloud if entry.get("suggested") is True}
        assert all(entry["weight"] <= 0.5 for entry in cloud if "suggested" in entry)
        assert [json.loads(bytes(raw)) for raw in clouds.explain_as_json(*asked)] == [cloud]
        assert len({tag_key(entry["tag"]) for entry in cloud}) == len(cloud) <= size
        return {entry["tag"]: entry["weight"] for entry in cloud}

    def rows_of_tags(self):
        tables = self.model.state.tables.values()
        of_tags = (each for each in tables if each.entity == "tag" or each.name.startswith("cloud"))
        return [(table.name, key) for table in of_tags if table.entity != "shared" for key in table.index]


@pytest.fixture(
    params=[{"kind": "linucb"}, {"kind": "o3ers"}, {"kind": "o3ers", "variant": "paper"}], ids=str
)
def site(request):
    return Site(**request.param)


def test_catalogue_tags_are_there_from_the_first_request(site):
    site.list("stew", "vegan", "one-pot", " ", "Vegan")
    assert set(site.cloud("stew")) == {"vegan", "one-pot"}
    assert site.cloud("stew", size=0) == site.cloud("unknown") == {}


def test_each_user_sees_their_own_words_first(site):
    site.list("stew", "vegan", "cheap", "winter")
    site.tag("ann", "salad", "cheap")
    site.tag("bob", "pie", "winter")
    assert [next(iter(site.cloud("stew", user))) for user in ("ann", "bob")] == ["cheap", "winter"]


def stocked(site):
    """Forty films, nearly all dramas, and then one with every tag."""
    for n in range(40):
        site.list(f"film {n}", ("comedy", "horror", "western", "war")[n % 4], *["drama"] * (n < 36))
    site.list("everything", "drama", "comedy", "horror", "western")
    return site


def test_a_cloud_follows_the_clicks_of_one_who_never_tags(site):
    stocked(site).click("ann", "film 0", "film 4", "film 8")
    site.click("bob", "film 1", "film 5", "film 9")
    for user, taste in {"ann": "comedy", "bob": "horror"}.items():
        cloud = site.cloud("everything", user)
        assert cloud.pop(taste) == 1
        assert max(cloud.values()) < 0.5


def test_a_tag_that_most_items_have_weighs_least(site):
    stocked(site).click("ann", "film 0", "film 5", "film 10", "film 15")
    assert [list(site.cloud("everything", user))[-1] for user in ("ann", None)] == ["drama", "drama"]


def test_a_dislike_counts_against_its_tags(site):
    stocked(site).click("ann", "film 37", reward=-1.0)
    cloud = site.cloud("everything", "ann")
    assert cloud["horror"] < cloud["comedy"] == cloud["western"]


def test_a_catalogues_placeholder_is_no_reason(site):
    site.list("short", "(no genres listed)")
    site.list("long", "N/A", "drama")
    assert (site.cloud("short"), list(site.cloud("long"))) == ({}, ["drama"])


@pytest.mark.parametrize(("repeats", "low", "high"), [(True, 0.2, 0.5), (False, 0, 0)])
def test_guesses_count_as_far_as_such_guesses_have_come_true(repeats, low, high):
    site = Site()
    for n in range(600):
        site.tag(f"user {n % 20}", f"item {n}", f"word {n % 20 if repeats else n}")
    site.tag("bob", "stew", "hearty")
    latest = f"word {19 if repeats else 599}"
    assert low <= site.cloud("stew", "user 19").get(latest, 0) <= high
    assert latest not in site.cloud("stew", "user 19", min_chance=1)


def test_a_tag_is_guessed_only_for_items_like_those_that_have_it():
    site = Site()
    for n in range(41):
        site.list(f"salad {n}", vector=(1, 0))
        site.list(f"steak {n}", vector=(0, 1))
    for n in range(40):
        site.tag(f"user {n}", f"salad {n}", "vegan")
        site.tag(f"user {n}", f"steak {n}", "meaty")
    assert list(site.cloud("salad 40", "user 0", min_chance=0.05)) == ["vegan"]
    assert list(site.cloud("steak 40", "user 0", min_chance=0.05)) == ["meaty"]


def test_a_tag_that_has_left_the_users_row_is_still_theirs():
    site = Site()
    site.tag("ann", "pie", "cheap")
    site.tag("ann", "salad", *(f"other {n}" for n in range(40)))
    site.list("stew", "cheap", "winter")
    site.tag("bob", "soup", "winter")
    assert list(site.cloud("stew", "ann")) == ["cheap", "winter"]


def test_a_tag_that_is_graded_as_unfit_weighs_less():
    site = Site("o3ers")
    site.list("stew", "cheap", "winter")
    for n in range(30):
        site.tag(f"user {n}", "stew", "cheap", reward=-1.0)
        site.tag(f"user {n}", "stew", "winter", reward=1.0)
    cloud = site.cloud("stew", "user 0")
    assert cloud["cheap"] < 0.9 * cloud["winter"]


def test_the_first_releases_taggings_teach_only_the_tables_that_it_had():
    site = Site("o3ers")
    site.list("stew", vector=(1, 0))
    before = {row.table for row in site.model.state.rows()}
    site.tag("ann", "stew", "cheap", reward=0.5, legacy=True)
    taught = {row.table for row in site.model.state.rows()} - before
    assert taught == {"users", "items", "tags", "shared", "variances"} | {
        f"cloud_{name}" for name in ("users", "items", "tags", "spellings")
    }


def test_a_described_item_shows_only_its_own_tags(site):
    site.list("stew", "vegan")
    site.tag("ann", "steak", "meaty")
    site.tag("bob", "stew", "hearty")
    assert set(site.cloud("stew", "ann")) == {"vegan", "hearty"}


def test_suggestions_weigh_least_and_can_be_turned_off(site):
    for user in ("bob", "cy", "di"):
        site.tag(user, "pie", "baking")
    site.tag("bob", "pie", "only bob says this")
    site.tag("bob", "stew", "hearty")
    site.tag("ann", "steak", "meaty")
    cloud = site.cloud("stew", "ann")
    assert list(cloud) == ["hearty", "meaty", "baking"]
    assert cloud["hearty"] == 1
    assert cloud["meaty"] <= LONG_SHOT
    assert site.guessed == {"meaty", "baking"}
    assert list(site.cloud("stew", "ann", min_chance=CloudsConfig().min_chance)) == ["hearty"]
    assert list(site.cloud("stew", "ann", suggestions=False)) == ["hearty"]


def test_spellings_are_one_tag_in_the_commonest(site):
    for user, spelling in {"ann": "sci fi", "bob": "Sci-Fi", "cy": "Sci-Fi"}.items():
        site.tag(user, "alien", spelling)
    assert list(site.cloud("alien", "ann")) == ["Sci-Fi"]
    site.withdraw("bob", "alien", "Sci-Fi")
    site.withdraw("cy", "alien", "Sci-Fi")
    assert list(site.cloud("alien", "ann")) == ["sci fi"]


def test_the_blocklist_holds_for_any_spelling_and_frees_the_place(site):
    site.list("stew", "Rude-Word", "vegan")
    site.tag("ann", "pie", "rudeword")
    assert list(site.cloud("stew", "ann", size=1, blocklist=["RUDE word"])) == ["vegan"]
    assert site.cloud("pie", "ann", blocklist=["RUDE word"]) == {}
    assert site.cloud("salad", "ann", blocklist=["RUDE word"]) == {}


def test_a_tag_needs_enough_distinct_taggers_unless_it_is_in_the_catalogue(site):
    site.list("stew", "vegan")
    site.tag("ann", "stew", "cheap")
    site.tag("ann", "pie", "cheap")
    assert list(site.cloud("stew", "ann", min_taggers=2)) == ["vegan"]
    site.tag("bob", "salad", "cheap")
    assert set(site.cloud("stew", min_taggers=2)) == {"vegan", "cheap"}


def test_a_withdrawn_tag_is_not_even_suggested(site):
    for user in ("ann", "bob", "cy"):
        site.tag(user, "pie", "cheap")
    site.tag("ann", "stew", "cheap")
    site.withdraw("ann", "stew", "cheap")
    assert site.cloud("stew", "ann") == site.cloud("stew", "bob") == {}
    assert list(site.cloud("pie", "ann")) == ["cheap"]


def test_nothing_is_left_of_withdrawn_tags_and_removed_items(site):
    site.list("plain")
    site.list("stew", "vegan")
    site.list("pie", vector=(1, 0))
    site.tag("ann", "pie", "cheap", "quick")
    site.withdraw("ann", "pie", "cheap", "quick")
    site.list("stew", removed=True)
    assert site.rows_of_tags() == []


def test_new_catalogue_tags_replace_the_old_and_leave_users_tags(site):
    site.list("stew", "vegan", "winter")
    site.tag("ann", "stew", "winter")
    site.list("stew", "spicy")
    assert set(site.cloud("stew")) == {"spicy", "winter"}


def test_eviction_takes_idle_tags_but_not_the_catalogue():
    site = Site("o3ers", evict_after=100)
    site.list("stew", "One-Pot")
    site.tag("ann", "stew", "cheap")
    site.time = 1_000.0
    site.model.apply(User("bob", site.time))
    assert list(site.cloud("stew", "ann")) == ["One-Pot"]
    site.withdraw("ann", "stew", "cheap")
    site.tag("bob", "stew", "cheap")
    assert set(site.cloud("stew")) == {"One-Pot", "cheap"}


def test_full_rows_keep_the_catalogue_and_the_commonest_tags():
    site = Site()
    longest = [f"{n:é>{limits.TAG_LENGTH}}" for n in range(limits.TAGS)]
    site.list("stew", *longest)
    site.tag("ann", "stew", "favourite")
    site.tag("bob", "stew", "favourite")
    site.tag("cy", "stew", *(f"rare {n}" for n in range(200)))
    assert set(site.cloud("stew", size=50)) > {"favourite", "rare 199", *longest[:32]}


def test_a_follower_makes_the_same_clouds_from_loaded_rows():
    learner, follower, rng = Site("o3ers", evict_after=60), Site("o3ers"), np.random.default_rng(0)
    seen = 0
    for step in range(400):
        learner.time = float(step)
        user, item, tag = (f"{name}{rng.integers(count)}" for name, count in (("u", 6), ("i", 5), ("t", 25)))
        if step % 17 == 0:
            learner.list(item, *([tag.upper()] * int(rng.integers(2))), vector=rng.random(2))
            follower.vectors = learner.vectors
        elif step % 5 == 0:
            learner.click(user, item)
        elif step % 3 == 0 and learner.given:
            user, tag, item = sorted(learner.given)[rng.integers(len(learner.given))]
            learner.withdraw(user, item, tag)
        elif (user, tag, item) not in learner.given:
            learner.tag(user, item, tag)
        own = learner.cloud(item, user)
        if step % 7 == 0:
            for row in reversed(learner.model.state.checkpoint()):
                follower.model.state.tables[row.table].load(row.key, row.data)
            assert list(follower.cloud(item, user).items()) == list(own.items())
            seen += len(own)
    assert seen > 200
