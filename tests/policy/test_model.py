import pytest

from policy.base import Sizes
from policy.conformance.subject import FEATURES, outcome, unit
from policy.model import Model, ModelSpec
from schemas.log import Item, Tagging, TagUse, User

VECTOR = unit([1, 0])


def new_model(kind="o3ers", **spec):
    return Model(ModelSpec(kind=kind, parameters={}, features=FEATURES, sizes=Sizes(2, 2), **spec))


def click(time, user="ann", item="boots", reward=1.0, correction=False):
    return outcome(str(time), time, user, VECTOR, [item], VECTOR, [reward], correction)


def visit(model, time, user, item, tag):
    model.apply(click(time, user, item))
    model.apply(Tagging(user, item, time, [TagUse(tag, tag, 1, 1)]))


def keys(model, entity):
    return {key for table in model.state.of(entity) for key in table.index}


def test_a_correction_adds_reward_and_no_impression():
    model = new_model()
    model.apply(click(1, reward=0.5))
    model.apply(click(2, reward=2, correction=True))
    assert (model.impressions, model.reward) == (1, 2.5)


def test_time_never_runs_backwards():
    model = new_model()
    model.apply(click(10))
    model.apply(click(5))
    assert model.state.now == 10


@pytest.mark.parametrize(("policy", "learned"), [("main", 1), ("other", 0)])
def test_a_model_of_its_own_traffic_ignores_the_rest(policy, learned):
    model = new_model(only_policy=policy)
    model.apply(click(1))
    assert model.impressions == learned


def test_decisions_in_a_skipped_span_are_not_learned():
    model = new_model(skips=((10, 20),))
    for time in (9, 10, 19, 20):
        model.apply(click(time, reward=time))
    assert model.reward == 29


def test_vectors_of_another_feature_set_count_as_none():
    foreign, blank = new_model("linucb"), new_model("linucb")
    seen = click(1)
    seen.vectors = {"another": (unit([1, 2, 3]).tobytes(),) * 2}
    foreign.apply(seen)
    blank.apply(outcome("1", 1, "ann", 0 * VECTOR, ["boots"], 0 * VECTOR, [1]))
    assert list(foreign.state.rows()) == list(blank.state.rows())


def test_a_removed_user_or_item_leaves_no_row():
    model = new_model()
    visit(model, 1, "ann", "boots", "warm")
    visit(model, 1, "bob", "sandals", "warm")
    model.apply(User("ann", 2, removed=True))
    model.apply(Item("sandals", 1, 2, 0, removed=True))
    assert (keys(model, "user"), keys(model, "item")) == ({"bob"}, {"boots"})


@pytest.mark.parametrize("kind", ["o3ers", "hybrid_linucb", "thompson"])
def test_idle_users_items_and_tags_are_evicted(kind):
    model = new_model(kind, evict_after=80)
    visit(model, 1000, "ann", "boots", "warm")
    visit(model, 1080, "bob", "sandals", "cool")
    assert keys(model, "user") == {"ann", "bob"}
    tags = len(keys(model, "tag"))
    model.state.checkpoint()
    visit(model, 1090, "bob", "sandals", "cool")
    assert (keys(model, "user"), keys(model, "item")) == ({"bob"}, {"sandals"})
    assert len(keys(model, "tag")) == tags / 2
    assert {"ann", "boots"} <= {row.key for row in model.state.checkpoint() if row.data is None}
    assert model.impressions == 3


@pytest.mark.parametrize("kind", ["o3ers", "disjoint_linucb"])
def test_eviction_bounds_the_state_under_endless_turnover(kind):
    model, sizes = new_model(kind, evict_after=40), []
    for time in range(400):
        visit(model, time, f"user{time}", f"item{time}", f"tag{time}")
        sizes.append(sum(len(table.data) for table in model.state.tables.values()))
    assert sizes[-1] == sizes[100]


@pytest.mark.parametrize(
    ("age", "left"), [(None, {"boots", "sandals", "wellies"}), (200, {"sandals", "wellies"})]
)
def test_catalogue_tags_stay_until_their_item_expires(age, left):
    model = new_model(evict_after=40, max_item_age=age)
    for time, item in [(1000, "boots"), (1100, "sandals"), (1250, "wellies")]:
        model.apply(Item(item, 0, time, time, tags=[f"for {item}"]))
    assert keys(model, "item") == left


def test_nothing_is_evicted_by_default():
    model = new_model()
    visit(model, 1, "ann", "boots", "warm")
    visit(model, 1e9, "bob", "sandals", "cool")
    assert keys(model, "user") == {"ann", "bob"}
