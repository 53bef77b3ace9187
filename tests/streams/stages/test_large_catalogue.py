"""Retrieval's way with a large catalogue, tried on a small one with as few candidates for its size."""

import numpy as np
import pytest

from benchmarks.retrieval import World
from benchmarks.shop import TABLES, Shop
from policy.retrieval import picks, retriever
from schemas.events import ItemEvent, Request
from streams.loop import Loop
from streams.settings import check_config


@pytest.fixture(autouse=True)
def every_catalogue_is_large(monkeypatch):
    monkeypatch.setattr(retriever, "LARGE", 0)
    monkeypatch.setattr(picks, "_EXACT", 2000)


def small_loop():
    return Loop(check_config(TABLES | {"slate": {"size": 10, "candidates": 100}}))


def test_candidates_hold_most_of_the_slate_that_scoring_every_item_gives():
    world = World(Shop(10_000, seed=0), small_loop(), visitors=500)
    world.shop.open(world.loop, world.visitors, slates=0)
    for item_filter in None, {"lot": {"$lt": 10}}:
        assert np.mean([world.recall(world.request(item_filter=item_filter)) for _ in range(30)]) > 0.95


@pytest.mark.parametrize("has_features", [True, False])
def test_recent_items_fill_a_slate_before_anything_is_learned(has_features):
    loop = small_loop()
    for number in range(400):
        features = {"kind": f"k{number % 20}"} if has_features else {}
        loop.handle(ItemEvent(item_id=str(number), time=1, features=features))
    request = Request(request_id="r", session_id="s", time=2, recent_items=["7"])
    shown = [int(each["item_id"]) for each in loop.handle(request).answer.event["items"]]
    assert len(shown) == 10
    assert (sum(number % 20 == 7 for number in shown) >= 8) == has_features
