import time

import numpy as np
import pytest

from policy.base import Query
from policy.candidates import Candidates
from schemas.log import Tagging
from tests.support.piping import START, Piped, click, item, request, tag

SHOWN = request("r", candidates=["a", "b"])
WINDOW, LATE = 600, 86_400


def test_a_click_is_an_outcome_at_once_and_silence_a_zero_at_the_end_of_the_window():
    piped = Piped(
        [
            SHOWN,
            click("a", 5),
            request("next", WINDOW - 1, candidates=[]),
            request("last", WINDOW, candidates=[]),
        ]
    )
    assert [event.get("kind", event["type"]) for event in piped.events] == [
        "decision",
        "click",
        "decision",
        "timeout",
        "decision",
    ]
    assert piped.results == [("click", {"a": 1}), ("timeout", {"b": 0})]
    assert [outcome["time"] for outcome in piped.outcomes] == ["2023-11-14T22:13:25Z", "2023-11-14T22:23:20Z"]


def test_a_click_before_its_decision_waits_for_it():
    piped = Piped([click("a", 5), SHOWN])
    assert [event["type"] for event in piped.events] == ["decision", "outcome", "outcome"]
    assert piped.results == [("click", {"a": 1}), ("timeout", {"b": 0})]


def test_a_click_waits_no_longer_than_late():
    piped = Piped([click("a", 5), item("x", LATE + 6), SHOWN])
    assert piped.reasons == ["request_id: no decision with this id came within join.late"]
    assert piped.results == [("timeout", {"a": 0, "b": 0})]


@pytest.mark.parametrize(("rule", "total"), [("first", 2), ("max", 5), ("sum", 8)])
def test_the_rule_says_what_several_clicks_earn(rule, total):
    clicks = [click("a", 1, reward=2), click("a", 2, action="buy"), click("a", 3)]
    piped = Piped([SHOWN, *clicks], join={"rule": rule, "rewards": {"buy": 5}})
    assert sum(rewards.get("a", 0) for _, rewards in piped.results) == total
    assert (piped.loop.models["main"].impressions, piped.loop.models["main"].reward) == (2, total)


def test_events_with_one_id_count_once():
    events = [
        SHOWN,
        *[click("a", 1, event_id=7)] * 2,
        tag("a", ["red"], 2, event_id=7),
        tag("a", ["blue"], 2, event_id="7"),
    ]
    piped = Piped(events, join={"rule": "sum"})
    assert (piped.loop.models["main"].reward, piped.tally.duplicates) == (1, 2)


@pytest.mark.parametrize("at", [WINDOW, WINDOW + LATE])
def test_a_late_click_is_a_correction_that_equals_an_on_time_one(at):
    items = [item("a", features={"colour": "red"}), item("b", features={"colour": "blue"})]
    late, prompt = Piped([*items, SHOWN, click("a", at)]), Piped([*items, SHOWN, click("a", 1)])
    assert late.results == [("timeout", {"a": 0, "b": 0}), ("correction", {"a": 1})]
    assert (late.loop.models["main"].impressions, late.tally.late) == (2, 1)
    rng = np.random.default_rng(0)
    sizes = late.loop.models["main"].spec.sizes
    candidates = Candidates.of(["x", "y"], rng.random((2, sizes.item), np.float32))
    query = Query("u", rng.random(sizes.user, np.float32), candidates, rng)
    np.testing.assert_allclose(
        *(each.loop.models["main"].policy.score(query) for each in (late, prompt)), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("stray", "field"), [(click("a", WINDOW + LATE + 1), "time"), (click("c", 1), "item_id")]
)
def test_a_click_too_late_or_on_an_item_not_shown_is_an_orphan(stray, field):
    piped = Piped([SHOWN, stray])
    assert [reason.partition(":")[0] for reason in piped.reasons] == [field]
    assert piped.letters[0]["source"] == {"file": "events.jsonl", "line": 2}
    assert (piped.tally.orphans, piped.loop.models["main"].reward) == (1, 0)


def test_the_first_decision_of_a_request_id_stands_until_it_is_forgotten():
    again = [request("r", at, candidates=["c"]) for at in (1, WINDOW + LATE, WINDOW + LATE + 1)]
    piped = Piped([SHOWN, *again])
    assert [sorted(slate) for slate in piped.slates] == [["a", "b"], ["c"]]
    assert len({outcome["outcome_id"] for outcome in piped.outcomes}) == 2


def test_a_click_that_names_a_user_belongs_to_their_latest_impression_of_the_item():
    shown = [
        request(name, at, candidates=[each])
        for name, at, each in [("old", 0, "a"), ("new", 10, "a"), ("other", 20, "b")]
    ]
    piped = Piped([*shown, request("theirs", 25, "v", candidates=["a"]), click("a", 30, None, user_id="u")])
    assert [outcome["request_id"] for outcome in piped.outcomes if outcome["kind"] == "click"] == ["new"]


def test_a_click_on_an_item_not_yet_shown_to_that_user_is_organic():
    piped = Piped([click("a", 5, None, user_id="u"), request("r", 6, candidates=["a"])])
    assert (piped.tally.organic, piped.letters, piped.results) == (1, [], [("timeout", {"a": 0})])


def test_a_click_that_names_a_user_finds_a_decision_that_arrives_after_it():
    piped = Piped([click("a", 5, None, user_id="u"), SHOWN])
    assert (piped.tally.organic, piped.results[0]) == (0, ("click", {"a": 1}))


def test_an_event_dated_years_ahead_moves_no_clock():
    piped = Piped([SHOWN, click("b", 10**9), click("a", 5)])
    assert piped.reasons[0].startswith("time:")
    assert piped.results == [("click", {"a": 1}), ("timeout", {"b": 0})]


def test_with_require_seen_an_impression_counts_once_seen_or_clicked():
    events = [
        request("r", candidates=list("abcde")),
        click("a", 1, action="seen"),
        click("b", 2),
        click("c", WINDOW + 1, action="seen"),
        click("d", WINDOW + 2),
    ]
    piped = Piped(events, join={"require_seen": True})
    assert piped.results == [
        ("click", {"b": 1}),
        ("timeout", {"a": 0}),
        ("timeout", {"c": 0}),
        ("click", {"d": 1}),
    ]


def test_seen_earns_nothing():
    assert Piped([SHOWN, click("a", 1, action="seen")]).results == [("timeout", {"a": 0, "b": 0})]


def test_an_erased_user_is_in_no_table_even_once_their_open_windows_close():
    erasure = {"type": "user", "user_id": "u", "removed": True, "time": START + 5}
    events = [
        item("a"),
        SHOWN,
        click("a", 1),
        tag("a", ["mine"], 2),
        erasure,
        tag("a", ["older"], 3),
        request("s", 6, "v"),
    ]
    piped = Piped(events, policies={"main": {"kind": "o3ers"}})
    model = piped.loop.models["main"]
    assert model.impressions == 3
    assert all("u" not in table.index for table in model.state.of("user"))
    assert piped.decisions[-1]["items"][0]["tags"] == []


def test_a_platform_s_own_decision_is_joined_and_learned_from():
    policies = {"theirs": {"kind": "external"}, "main": {"kind": "linucb", "share": 0}}
    theirs = {
        "type": "decision",
        "request_id": "r",
        "user_id": "u",
        "time": START,
        "items": [{"item_id": 1}, {"item_id": 2}],
    }
    piped = Piped([SHOWN, theirs, click("2", 1)], policies=policies)
    assert [(each["policy"], each["items"], each["external"]) for each in piped.decisions] == [
        ("theirs", [], True)
    ]
    assert piped.outcomes[0]["items"] == [{"item_id": "2", "position": 2, "reward": 1}]
    assert {
        name: (model.impressions, model.reward) for name, model in piped.loop.models.items()
    } == dict.fromkeys(policies, (2, 1))


@pytest.mark.parametrize("wrong", [click("c", 1, event_id="e"), click("a", 1, "typo", event_id="e")])
def test_a_click_that_was_wrong_counts_when_it_is_sent_again_corrected(wrong):
    piped = Piped([SHOWN, wrong, *[click("a", 1, event_id="e")] * 2], join={"rule": "sum"})
    assert piped.results == [("click", {"a": 1}), ("timeout", {"b": 0})]


def test_a_click_that_is_still_wrong_when_it_is_sent_again_is_a_dead_letter_again():
    assert len(Piped([SHOWN, *[click("c", 1, event_id="e")] * 2]).letters) == 2


def test_a_tag_that_changed_nothing_spends_no_id():
    withdrawals = [tag(each, ["red"], 2, removed=True, event_id="e") for each in "ba"]
    piped = Piped([tag("a", ["red"], 1), *withdrawals])
    assert [each.tags[0].uses for each in piped.logged(Tagging)] == [1, -1]


def user(at, **fields):
    return {"type": "user", "user_id": "u", "time": START + at, **fields}


def test_an_old_profile_does_not_undo_an_erasure():
    profile = user(10, features={"age": 30})
    assert Piped([profile, user(20, removed=True), profile]).loop.users == {}


def test_a_repeated_erasure_spares_what_came_after_it():
    erasure = user(20, removed=True)
    piped = Piped(
        [erasure, user(30, features={"age": 31}), tag("a", ["red"], 31), erasure, erasure | user(5)]
    )
    assert piped.loop.users["u"].features == {"age": 31}
    assert [each.tags[0].uses for each in piped.logged(Tagging)] == [1]


def test_in_a_file_without_times_each_erasure_takes_what_stands_before_it():
    events = [user(0, features={"age": 30}) | {"time": None}, user(0, removed=True) | {"time": None}]
    assert Piped(events * 2).loop.users == {}
    assert list(Piped([*events, events[0]]).loop.users) == ["u"]


def test_a_click_dated_minutes_ahead_closes_no_one_s_window():
    now = time.time() - START
    slates = [request(name, now, candidates=["a"]) for name in "rs"]
    piped = Piped([*slates, click("a", now + 240, "s"), click("a", now + 1)], join={"window": 60})
    assert [(each["request_id"], each["kind"]) for each in piped.outcomes] == [
        ("r", "click"),
        ("s", "timeout"),
        ("s", "correction"),
    ]
