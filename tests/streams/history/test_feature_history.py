import json

import pytest

from schemas.records import Record
from streams.history.from_events import history_of_events
from streams.settings import check_config

NOON = 1_700_000_000


def history(*files, most=100):
    records = [
        Record(f"file-{number}", None, line, json.dumps(event).encode())
        for number, events in enumerate(files)
        for line, event in enumerate(events, 1)
    ]
    return history_of_events(check_config({}), records, most)


def rewards(found):
    return [(each.item.item_id, each.reward) for each in found.impressions()]


def decision(request_id, after, *item_ids, user_id="u"):
    items = [{"item_id": each} for each in item_ids]
    return {
        "type": "decision",
        "request_id": request_id,
        "user_id": user_id,
        "time": NOON + after,
        "items": items,
    }


def click(request_id, after, item_id):
    return {"type": "click", "request_id": request_id, "item_id": item_id, "time": NOON + after}


def outcome(number, kind, item_id, reward):
    items = [{"item_id": item_id, "position": 1, "reward": reward}]
    fields = {"request_id": "r", "user_id": "u", "policy": "main", "time": NOON + number, "kind": kind}
    return {"type": "outcome", "outcome_id": f"r:{number}", "sequence": number, "items": items, **fields}


def test_decisions_are_joined_with_clicks_from_another_file_and_late_ones_count():
    found = history([click("r", 5, "a"), click("r", 7200, "c")], [decision("r", 0, "a", "b", "c")])
    assert rewards(found) == [("a", 1), ("b", 0), ("c", 1)]


def test_outcomes_count_once_even_beside_their_clicks():
    outcomes = [outcome(1, "click", "a", 1), outcome(2, "timeout", "b", 0), outcome(3, "correction", "b", 1)]
    assert rewards(history([decision("r", 0, "a", "b"), click("r", 1, "a")], outcomes * 2)) == [
        ("a", 1),
        ("b", 1),
    ]


@pytest.mark.parametrize("feedback", [[], [outcome(1, "timeout", "a", 0)]])
def test_an_impression_has_its_requests_context_and_what_was_known_then(feedback):
    catalogue = [
        {"type": "item", "item_id": "a", "time": NOON + 9000, "features": {"price": 1}},
        {"type": "item", "item_id": "a", "time": NOON + 9001, "features": {"price": 2}},
        {"type": "user", "user_id": "u", "features": {"country": "se"}},
    ]
    request = {"type": "request", "request_id": "r", "time": NOON, "context": {"device": "tv"}}
    [impression] = history([decision("r", 0, "a"), *feedback], catalogue, [request]).impressions()
    assert impression.user == {"country": "se", "device": "tv", "@time": NOON}
    assert impression.item.features == {"price": 1}


def test_only_the_latest_impressions_are_kept():
    assert rewards(history([decision(n, n, f"a{n}", f"b{n}") for n in range(5)], most=3)) == [
        ("a4", 0),
        ("b4", 0),
    ]


def test_an_erased_user_is_not_trained_on():
    erased = {"type": "user", "user_id": "u", "removed": True, "time": NOON + 9000}
    assert rewards(history([decision("r", 0, "a"), decision("s", 1, "b", user_id="v"), erased])) == [("b", 0)]


def test_a_bad_line_is_named(caplog):
    found = history([{"type": "item", "item_id": "a"}, {"type": "item"}])
    assert found.skipped == 1 and "file-0, line 2 is left out: item_id" in caplog.text
