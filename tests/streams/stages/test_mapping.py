"""A platform's own names for fields and actions."""

import json

import pytest

from schemas.errors import UserError
from schemas.records import Record
from streams.settings import check_config
from streams.stages.intake import BadRecord, Ignored, Intake


def read(name, mapping, fields, **more):
    intake = Intake(check_config({"mapping": {name: mapping, **more}, "join": {"rewards": {"cart": 0.5}}}))
    event = intake.read(Record("topic", 0, 0, json.dumps(fields).encode()), name, 2e9)
    return event.model_dump(exclude_unset=True, exclude_none=True, exclude={"type"})


def test_paths_go_through_objects_and_lists():
    mapping = {
        "item_id": "product.sku",
        "tags": "shelves.names",
        "features": {"price": "offer.eur", "n": "gone"},
    }
    theirs = {
        "type": "ProductChanged",
        "product": {"sku": 7},
        "shelves": [{"names": ["a", "b"]}, {}, {"names": ["c"]}],
        "offer.eur": 9.5,
        "title": "Mug",
    }
    assert read("item", mapping, theirs) == {
        "item_id": "7",
        "title": "Mug",
        "tags": ["a", "b", "c"],
        "features": {"price": 9.5},
    }


def test_a_field_of_theirs_with_a_name_of_ours_can_be_left_out():
    assert read("request", {"size": ""}, {"request_id": "r", "size": "XL"}) == {"request_id": "r"}


@pytest.mark.parametrize(
    ("mapping", "items"),
    [
        ({}, {"items": ["a", 7]}),
        ({"items": "skus"}, {"skus": ["a", 7]}),
        ({"items": "items.sku"}, {"items": [{"sku": "a", "position": 0}, {"sku": 7, "position": 1}]}),
        ({"items": {"item_id": "items.sku"}}, {"items": [{"item_id": "a"}, {"item_id": 7}]}),
    ],
)
def test_a_platforms_slate_may_be_any_list_of_ids(mapping, items):
    assert read("decision", mapping, {"request_id": "r", **items})["items"] == [
        {"item_id": "a"},
        {"item_id": "7"},
    ]


def test_a_slates_own_fields_line_up_where_some_are_missing():
    mapping = {"items": {"item_id": "hits.doc.id", "score": "hits.rank"}}
    hits = [{"doc": {"id": "a"}}, {"doc": {"id": "b"}, "rank": 0.5}]
    assert read("decision", mapping, {"request_id": "r", "hits": hits})["items"] == [
        {"item_id": "a"},
        {"item_id": "b", "score": 0.5},
    ]


def test_actions_are_renamed_and_the_others_ignored_whatever_they_hold():
    def action(**fields):
        return read("click", {"action": "type"}, fields, actions={"Shown": "seen", "Basket": "cart"}).get(
            "action"
        )

    known = {"item_id": "a", "user_id": "u"}
    assert [action(type=each, **known) for each in ("Shown", "Basket", "click")] == ["seen", "cart", "click"]
    assert action(type="click", action="seen", **known) == "seen"
    with pytest.raises(Ignored):
        action(type="PageView")
    with pytest.raises(BadRecord, match="item_id"):
        action(type="Basket")


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({"item": {"itemid": "sku"}}, "did you mean 'item_id'"),
        ({"item": {"title": {"a": "b"}}}, "title takes one path"),
        ({"decision": {"items": {"score": "hits.rank"}}}, "needs item_id"),
        ({"decision": {"items": {"item_id": "a", "scor": "b"}}}, "did you mean 'score'"),
    ],
)
def test_a_wrong_mapping_is_refused(mapping, words):
    with pytest.raises(UserError, match=words):
        check_config({"mapping": mapping})
