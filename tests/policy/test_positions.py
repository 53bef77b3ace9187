from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from policy.base import Query, Sizes
from policy.candidates import Candidates
from policy.model import Model, ModelSpec
from schemas.log import Observation

ITEMS = ["a", "b", "c", "d", "e"]
APPEAL = {"a": 0.3, "b": 0.6, "c": 0.1, "d": 0.1, "e": 0.1}
FALLING = (1.0, 0.7, 0.5, 0.35, 0.2)
FLAT = (1.0,) * 5


def model_of(kind, **spec):
    return Model(ModelSpec(kind=kind, parameters={}, features="none", sizes=Sizes(8, 8), **spec))


def swapping(share):
    """A mostly stands first and B fifth."""
    return lambda rng: ["b", "c", "d", "e", "a"] if rng.random() < share else ["a", "c", "d", "e", "b"]


def shuffled(rng):
    return rng.permutation(ITEMS).tolist()


def teach(model, ranker, attention, slates=1200, placement=None):
    """A slate's zeros come 20 slates after its clicks."""
    rng, waiting = np.random.default_rng(0), deque()
    for number in range(slates):
        slate = np.array(ranker(rng))
        clicked = rng.random(5) < np.multiply(attention, [APPEAL[item] for item in slate])
        click, timeout = (
            Observation(
                *(f"{placement} {number}", None, "main", kind, number, number),
                *(slate[part].tolist(), (np.flatnonzero(part) + 1).tolist(), [reward] * part.sum()),
                placement=placement,
            )
            for kind, part, reward in (("click", clicked, 1.0), ("timeout", ~clicked, 0.0))
        )
        waiting.append(timeout)
        for due in [click, waiting.popleft()] if len(waiting) > 20 else [click]:
            if due.item_ids:
                model.apply(due)
    return model


def scores(model):
    candidates = Candidates.of(ITEMS, np.zeros((5, 8), np.float32))
    query = Query(None, np.zeros(8, np.float32), candidates, np.random.default_rng(0))
    return dict(zip(ITEMS, model.policy.score(query).tolist(), strict=True))


@pytest.mark.parametrize("kind", ["o3ers", "epsilon_greedy", "thompson", "linucb", "disjoint_linucb"])
def test_a_better_item_that_mostly_stands_low_overtakes_the_first(kind):
    corrected = scores(teach(model_of(kind), swapping(0.1), FALLING))
    plain = scores(teach(model_of(kind, position_bias=False), swapping(0.1), FALLING))
    assert corrected["b"] > corrected["a"]
    assert plain["b"] < plain["a"]


def test_each_placement_has_its_own_examination():
    model = teach(model_of("uniform"), shuffled, FALLING, 3000, "home")
    teach(model, shuffled, FLAT, 1000, "grid")
    assert model.positions.examination("home", [1, 2, 3, 4, 5]) == pytest.approx(FALLING, rel=0.2)
    assert model.positions.examination("grid", [5]) is None
    assert model.positions.examination(None, [5]) is None


@pytest.mark.parametrize(
    ("ranker", "attention"),
    [(swapping(0), FALLING), (swapping(0.1), FLAT), (lambda _: ["b", "a", "c", "d", "e"], FLAT)],
    ids=["nothing moves", "no bias", "the best stand first"],
)
def test_nothing_changes_where_the_log_shows_no_bias(ranker, attention):
    with_it, without = (
        scores(teach(model_of("epsilon_greedy", position_bias=on), ranker, attention)) for on in (True, False)
    )
    assert with_it == without


def test_positions_whose_items_never_move_are_left_alone():
    model = teach(model_of("uniform"), swapping(0.1), FALLING)
    assert model.positions.examination(None, [1, 2, 3, 4, 5, 99]) == pytest.approx(
        [1, 1, 1, 1, 0.2, 1], abs=0.07
    )


def test_a_policy_sees_positions_and_the_totals_keep_the_true_reward(monkeypatch):
    model, seen = model_of("uniform"), []
    monkeypatch.setattr(model.policy, "learn", seen.append)
    teach(model, swapping(0.1), FALLING, placement="home")
    click = next(each for each in reversed(seen) if each.positions == [5] and each.rewards[0])
    assert click.placement == "home"
    assert click.rewards * click.examination == pytest.approx([1])
    assert click.rewards[0] > 3
    assert model.reward == sum(np.count_nonzero(each.rewards) for each in seen)


def test_under_bias_o3ers_shows_the_same_items_and_puts_the_surest_first():
    model, rng = teach(model_of("o3ers"), shuffled, FLAT, 60), np.random.default_rng(0)
    ids, policy = [*ITEMS, *(f"new{number}" for number in range(35))], model.policy
    candidates = Candidates.of(ids, rng.normal(size=(40, 8)).astype(np.float32))
    reordered = 0
    for _ in range(30):
        query = Query(None, np.zeros(8, np.float32), candidates, rng, rng.normal(size=40), size=10)
        plain = np.argsort(-policy.score(query))[:10].tolist()
        means = policy.score(replace(query, size=40))  # nothing is explored where all is shown
        biased = np.argsort(-policy.score(replace(query, examination=1 / np.arange(1, 11))))[:10].tolist()
        assert biased == sorted(plain, key=lambda place: -means[place])
        reordered += biased != plain
    assert reordered
