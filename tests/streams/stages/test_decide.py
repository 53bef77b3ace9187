import logging
from collections import Counter

import msgspec
import numpy as np
import pytest

from policy.bandits.registry import BUILT_IN
from schemas.events import Decision, ItemEvent, Outcome, Request
from schemas.joining import Tally
from streams.loop import Loop
from streams.settings import check_config
from streams.stages.featurize import Featurizer
from tests.support.piping import START, Piped, click, item, request, tag

ITEMS = [item(name, features={"name": name}) for name in "abcdef"]


def shown(*events, **tables):
    return [set(slate) for slate in Piped([*ITEMS, *events], **tables).slates]


def test_outputs_fit_the_published_models():
    piped = Piped([item(7, tags=["Sci-Fi"]), request(1, user_id=None)], policies={"main": {}})
    decision, outcome = Decision.model_validate(piped.decisions[0]), Outcome.model_validate(piped.outcomes[0])
    assert (decision.request_id, decision.user_id, decision.time, outcome.policy) == (
        "1",
        None,
        START,
        "main",
    )
    assert [(each.item_id, each.probability, each.tags[0].tag) for each in decision.items] == [
        ("7", 1, "Sci-Fi")
    ]


def test_a_small_pool_gives_a_short_slate_and_an_empty_pool_an_empty_one():
    assert Piped([request("q"), item("a"), request("r")]).slates == [[], ["a"]]


def test_given_candidates_stand_alone_and_neither_age_nor_rest():
    events = [
        item("b", removed=True),
        request("q", candidates=["a"]),
        click("a", 1, "q"),
        request("r", 100, candidates=["a", "b", "c", "new", "new", 5], exclude=["c"]),
    ]
    assert shown(*events, slate={"max_item_age": "1m"})[1] == {"a", "new", "5"}


def test_an_item_leaves_the_pool_by_age_from_when_it_was_published():
    events = [
        item("old", 50, published=START - 100),
        item("young", 50),
        item("a", 55, title="edited"),
        request("r", 61),
    ]
    assert shown(*events, slate={"max_item_age": "1m"}) == [{"young"}]


def test_a_removed_item_stays_out_until_it_is_restored():
    events = [
        item("a", removed=True),
        item("a", title="edited"),
        request("q"),
        item("a", removed=False),
        request("r"),
    ]
    assert ["a" in slate for slate in shown(*events)] == [False, True]


def test_an_event_after_a_tombstone_starts_the_item_afresh():
    featurizer, tally = Featurizer([]), Tally()
    known = featurizer.merge_item(None, ItemEvent(item_id="a", time=1, title="first"), tally)
    gone = featurizer.merge_item(known, ItemEvent(item_id="a", time=2, removed=True), tally, tombstone=True)
    back = featurizer.merge_item(gone, ItemEvent(item_id="a", time=3), tally)
    assert (gone.removed, back.removed, back.title, back.number, tally.items) == (True, False, None, 0, 1)


def test_an_absent_field_stays_and_null_clears_it():
    first = item("a", title="Kept", author_id="w", tags=["t"], features={"stays": 1, "goes": 2})
    merged = Piped([first, item("a", author_id=None, features={"goes": None, "new": 3})]).loop.items["a"]
    assert (merged.title, merged.author_id, merged.tags, merged.features) == (
        "Kept",
        None,
        ["t"],
        {"stays": 1, "new": 3},
    )


@pytest.mark.parametrize(("scope", "others_see_it"), [("user", True), ("everyone", False)])
def test_a_clicked_item_rests(scope, others_see_it):
    events = [
        request("r"),
        click("a", 1),
        request("mine", 2),
        request("theirs", 2, "v"),
        request("later", 3601),
    ]
    assert ["a" in slate for slate in shown(*events, slate={"cooldown_scope": scope})] == [
        True,
        False,
        others_see_it,
        True,
    ]


def test_pages_do_not_repeat_under_a_shown_cooldown():
    first, second, third, later = shown(
        *(request(at, at, size=4) for at in (0, 1, 2, 70)), slate={"shown_cooldown": "1m"}
    )
    assert (first | second, len(second), third, len(later)) == (set("abcdef"), 2, set(), 4)


def test_an_author_is_capped_and_never_sees_their_own_items():
    authored = [item(name, author_id="u" if name == "a" else "w") for name in "abcd"]
    [slate] = shown(*authored, request("r"), slate={"max_per_author": 2})
    assert (len(slate & set("bcd")), slate - set("bcd")) == (2, {"e", "f"})


def test_candidates_are_a_uniform_sample_of_what_is_not_excluded():
    loop = Loop(
        check_config({"slate": {"candidates": 5, "size": 1}, "policies": {"main": {"kind": "uniform"}}})
    )
    for number in range(30):
        loop.handle(ItemEvent(item_id=number, time=0))
    counts = Counter()
    for number in range(2000):
        trace = loop.decider.decide(Request(request_id=number, time=1, exclude=list(range(10)))).trace
        numbers = set(np.frombuffer(trace.candidate_numbers, np.uint32).tolist())
        assert len(numbers) == 5 and int(trace.shown.item_ids[0]) in numbers
        counts.update(numbers)
    assert counts.keys() == set(range(10, 30))
    assert all(abs(count - 500) < 80 for count in counts.values())


def test_a_request_id_gives_the_same_slate_again_and_others_break_ties_otherwise():
    events = [*ITEMS, *(request(number) for number in range(20))]
    once, again = (Piped(events, policies={"main": {"kind": "uniform"}}).slates for _ in range(2))
    assert once == again
    assert len({tuple(slate) for slate in once}) > 10


def test_a_pool_that_dwarfs_the_sample_is_warned_of_once(caplog):
    with caplog.at_level(logging.WARNING):
        Piped(
            [*(item(number) for number in range(60)), request("q"), request("r")],
            slate={"candidates": 1, "size": 1},
        )
    assert caplog.text.count("slate.candidates") == 1


@pytest.mark.parametrize("tags", [[], ['a "quoted" \\ tag', "日本語", "<b>"]])
def test_a_decision_for_the_wire_is_the_same_json(tags):
    events = [*ITEMS, item("a", tags=tags), tag("b", tags[1:]), tag("a", tags[:1])]
    decider = Piped(events, policies={"main": {}}).loop.decider
    asked = Request(request_id="r", user_id="u", time=START)
    wire = msgspec.json.encode(decider.decide_all([asked], for_wire=True)[0].event)
    assert wire == msgspec.json.encode(decider.decide(asked).event)
    assert ("日本語".encode() in wire) == bool(tags)


@pytest.mark.parametrize("kind", [kind for kind in BUILT_IN if kind != "external"])
@pytest.mark.parametrize("slate", [{}, {"shown_cooldown": "1h"}])
def test_a_batch_is_decided_as_its_requests_would_be_in_turn(kind, slate):
    policies = {
        "main": {"kind": kind, "epsilon": 0.3, "share": 0.7},
        "theirs": {"kind": "external", "share": 0.3},
    }
    events = [*ITEMS, tag("a", ["red"]), tag("b", ["blue"])]
    together, in_turn = (
        Piped(events, policies=policies, slate={"size": 2, "candidates": 4} | slate).loop.decider
        for _ in "12"
    )
    users = [None, *(f"u{number % 7}" for number in range(20)), None, "u0", "u0"]
    asked = [Request(request_id=number, user_id=user, time=START) for number, user in enumerate(users)]
    answers = together.decide_all(asked)
    assert answers == [in_turn.decide(each) for each in asked]
    assert {answer.event["policy"] for answer in answers} == {"main", "theirs"}
