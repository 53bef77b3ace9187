"""What each field of a request does to its slate."""

import logging
from collections import Counter, defaultdict

import numpy as np
import pytest

from schemas.errors import UserError
from schemas.events import Click, Decision, ItemEvent, Request
from streams.settings import check_config
from streams.stages.intake import BadRecord
from tests.support.piping import START, Piped, click, item, request

GENRES = ["folk", "jazz", "punk", "soul"]
ITEMS = [item(n, features={"genre": GENRES[n % 4], "year": 2000 + n // 4}) for n in range(40)]
KINDS = ["o3ers", "linucb", "thompson", "uniform"]


def piped(*events, kind="o3ers", epsilon=0.0, **tables):
    return Piped([*ITEMS, *events], policies={"main": {"kind": kind, "epsilon": epsilon}}, **tables)


def genres(slate):
    return Counter(GENRES[int(item_id) % 4] for item_id in slate)


def touch(item_id, at, **fields):
    return click(item_id, at, None, **({"user_id": "u"} | fields))


def test_a_placement_sets_slate_keys_and_its_filter_holds_beside_the_requests():
    placements = {"folk": {"item_filter": {"genre": "folk"}, "size": 2}}
    done = piped(
        request("a", placement="folk"),
        request("b", placement="folk", size=9, item_filter={"year": {"$gte": 2007}}),
        request("c"),
        placements=placements,
    )
    assert (genres(done.slates[0]), set(done.slates[1])) == ({"folk": 2}, {"28", "32", "36"})
    assert [each.get("placement") for each in done.decisions] == ["folk", "folk", None]
    assert len(done.slates[2]) == 14


def test_a_bad_filter_or_placement_gives_a_dead_letter_and_no_slate():
    done = piped(
        request("a", item_filter={"year": {"$gtee": 1}}),
        request("b", item_filter="genre=folk"),
        request("c", placement="hmoe"),
        placements={"home": {}},
    )
    assert not done.slates
    assert [reason.split(":")[0] for reason in done.reasons] == ["item_filter", "item_filter", "placement"]
    with pytest.raises(BadRecord, match="did you mean 'home'"):
        done.loop.decider.decide(Request(request_id="d", time=START, placement="hmoe"))
    with pytest.raises(UserError, match=r"placements\.home\.item_filter"):
        check_config({"placements": {"home": {"item_filter": {"$where": 1}}}})


def test_a_field_that_no_item_has_is_warned_of_once(caplog):
    with caplog.at_level(logging.WARNING):
        done = piped(*(request(n, item_filter={"gnere": "folk"}) for n in range(2)))
    assert (done.slates, caplog.text.count("'gnere', which no item has")) == ([[], []], 1)


@pytest.mark.parametrize(("prefix", "warnings"), [("sku-", 1), ("", 0)])
def test_a_history_of_ids_that_the_catalogue_lacks_is_warned_of_once(caplog, prefix, warnings):
    items = [{"type": "item", "item_id": f"x{n}", "time": START} for n in range(5)]
    clicks = [touch(f"{prefix}x{n}", 1, user_id="ada") for n in range(4)]
    asked = [
        {"type": "request", "request_id": f"r{n}", "user_id": "ada", "time": START + 2} for n in range(2)
    ]
    with caplog.at_level(logging.WARNING):
        piped(*items, *clicks, *asked)
    assert caplog.text.count("The catalogue lacks 4 of the 4 items of a request's history") == warnings


def test_a_filter_only_attribute_filters_and_leaves_the_vector_alone():
    done = piped(
        item(0, features={"stock": 3}),
        request("a", item_filter={"stock": {"$gt": 0}}),
        item(0, features={"year": 2000}),
        request("b", item_filter={"stock": {"$gt": 0}}),
        item(0, features={"stock": None}),
        item(1, features={"stock": 1}),
        request("c", item_filter={"stock": {"$gt": 0}}),
        features={"filter_only": ["stock"]},
    )
    assert done.slates == [["0"], ["0"], ["1"]]
    assert done.loop.items["1"].vectors == piped().loop.items["1"].vectors


def test_pins_stand_for_certain_unless_they_may_not_be_shown():
    pins = [{"item_id": n, "position": at} for n, at in [(0, 2), (1, 1), (4, 3), (8, 4), (12, 9)]]
    asked = request("a", size=4, pinned=pins, item_filter={"genre": "folk"}, exclude=[8])
    [decision] = piped(item(4, removed=True), asked, epsilon=1.0).decisions
    assert [each["pinned"] for each in decision["items"]] == [False, True, False, False]
    assert (decision["items"][1]["item_id"], decision["items"][1]["probability"]) == ("0", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_similar_items_go_by_likeness_whatever_the_policy(kind):
    [slate] = piped(request("a", size=4, similar_to=[5]), kind=kind, slate={"candidates": 16}).slates
    assert genres(slate) == {"jazz": 4} and "5" not in slate


@pytest.mark.parametrize("kind", KINDS)
def test_a_disliked_item_comes_last_whatever_the_policy(kind):
    events = [touch(7, 1, reward=-1), *(request(n, 2, size=40) for n in range(3))]
    assert [slate[-1] for slate in piped(*events, kind=kind, slate={"cooldown": 0}).slates] == ["7"] * 3


def test_recent_items_count_for_their_request_alone():
    told, untold = piped(request("a", size=4, recent_items=[2]), request("b", size=40)).decisions
    assert genres(each["item_id"] for each in told["items"]) == {"punk": 4}
    assert all(each["because"] == ["2"] != [each["item_id"]] for each in told["items"])
    assert [each["because"] for each in untold["items"]] == [[]] * 40


@pytest.mark.parametrize("kind", KINDS[1:])
def test_where_scores_ignore_the_history_only_what_it_retrieved_has_a_reason(kind):
    def reasons(candidates):
        done = piped(request("a", size=20, recent_items=[2]), kind=kind, slate={"candidates": candidates})
        return {each["item_id"]: each["because"] for each in done.decisions[0]["items"] if each["because"]}

    assert reasons(candidates=40) == {}
    retrieved = reasons(candidates=20)
    assert 5 <= genres(retrieved)["punk"] <= len(retrieved) < 20
    assert list(retrieved.values()) == [["2"]] * len(retrieved)


def test_a_sessions_clicks_shape_its_next_slate_and_not_anothers():
    clicks = [touch(n, 1, user_id=None, session_id="s") for n in (3, 7)]
    asked = [request(each, 2, None, session_id=each, size=4) for each in "st"]
    own, other = piped(*clicks, *asked).decisions
    assert genres(each["item_id"] for each in own["items"]) == {"soul": 4}
    assert all(set(each["because"]) <= {"3", "7"} for each in own["items"])
    assert not any(each["because"] for each in other["items"])


def test_each_placement_has_its_own_cooldown():
    year = 365 * 86400
    placements = {"unseen": {"cooldown": "forever"}, "again": {"cooldown": 0}}
    asked = [(2, None), (2, "again"), (year, None), (year, "unseen")]
    events = [request(n, at, size=40, placement=name) for n, (at, name) in enumerate(asked)]
    slates = piped(touch(0, 1), *events, placements=placements).slates
    assert ["0" in slate for slate in slates] == [False, True, True, False]


def test_caps_are_filled_from_beyond_the_first_candidates():
    folk = [item(n, features={"genre": "folk"}) for n in range(40, 2000, 4)]
    slate = {"candidates": 8, "max_per": {"genre": 2}}
    [shown] = piped(*folk, request("a", size=10, recent_items=[40]), slate=slate).slates
    assert genres(shown) == dict.fromkeys(GENRES, 2)


def test_an_authors_cap_leaves_every_candidate_in_the_trace():
    authored = [item(n, author_id="w") for n in range(40)]
    decider = piped(*authored, slate={"max_per_author": 2}).loop.decider
    event, trace = decider.decide(Request(request_id="a", time=START))
    assert (len(event["items"]), len(trace.candidate_numbers) // 4, trace.caps) == (2, 40, {"author_id": 2})


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    items = [item(n, features={"shelf": f"s{n % 30}", "size": rng.random()}) for n in range(1500)]
    return [*items, *(touch(int(rng.zipf(1.3) % 1500), 1, user_id=f"u{n % 40}") for n in range(600))]


@pytest.mark.parametrize("kind", ["o3ers", "linucb"])
def test_pages_hold_still_and_the_second_goes_on_from_the_first(large, kind):
    decider = Piped(large, policies={"main": {"kind": kind}}, slate={"candidates": 200}).loop.decider

    def page(number, user, **fields):
        asked = Request(request_id=f"{user} {number}", user_id=user, time=START + 5 * number, **fields)
        return [each["item_id"] for each in decider.decide(asked).event["items"]]

    kept = []
    for user in [None, "stranger", *(f"u{n}" for n in range(10))]:
        first, again, both = page(1, user, size=10), page(2, user, size=10), page(3, user, size=20)
        assert len({*first} & {*again}) >= 8
        kept.append(len({*page(4, user, size=10, exclude=first)} & {*both[10:]}))
    # Ten more candidates come in. An untaught linucb ranks at random, so one of them makes its top twenty.
    assert np.mean(kept) >= (9.5 if kind == "o3ers" else 8)


@pytest.mark.parametrize("item_filter", [None, {"size": {"$lt": 0.2}}])
def test_retrieval_finds_what_the_policy_has_learned_to_like(large, item_filter):
    loop = Piped(large, slate={"candidates": 100, "size": 10, "cooldown": 0, "explanation_tags": 0}).loop
    shown = [str(n) for n in range(600, 1500)]
    for first in range(0, len(shown), 30):
        at, some = START + first, shown[first : first + 30]
        loop.handle(Decision(request_id=first, user_id="new", time=at + 2, items=some))
        loop.handle(Click(request_id=first, item_id=some[17], time=at + 2))
    loop.finish()
    asked = Request(request_id="r", user_id="stranger", time=START + 2000, item_filter=item_filter)
    slate = loop.decider.decide(asked).trace.shown.item_ids
    everything = loop.decider.decide(asked.model_copy(update={"candidates": [*loop.items]}))
    assert len({*slate} & {*everything.trace.shown.item_ids}) >= 9


def test_a_new_item_is_a_candidate_at_once_and_exploring_reaches_all(large):
    tables = {"policies": {"main": {"epsilon": 0.1}}, "slate": {"candidates": 200, "explanation_tags": 0}}
    loop, reached = Piped(large, **tables).loop, set()
    loop.handle(ItemEvent(item_id="new", time=START + 9))
    for number in range(300):
        trace = loop.decider.decide(Request(request_id=number, user_id="u1", time=START + 9000)).trace
        numbers = np.frombuffer(trace.candidate_numbers, np.uint32).tolist()
        assert len(set(numbers)) == 200 and 1500 in numbers
        reached.update(numbers)
    assert len(reached) > 1200


def test_logged_probabilities_are_the_frequencies_under_a_filter_pins_and_caps():
    tables = {"placements": {"p": {"size": 3, "max_per": {"genre": 1}, "explanation_tags": 0}}}
    decider = piped(touch(1, 1), kind="linucb", epsilon=0.5, **tables).loop.decider
    fields = {"item_filter": {"year": {"$lt": 2002}}, "pinned": [{"item_id": 2, "position": 2}]}
    logged, draws = defaultdict(list), 1500
    for number in range(draws):
        asked = Request(request_id=number, user_id="u", time=START + 2, placement="p", **fields)
        for each in decider.decide(asked).event["items"]:
            logged[each["item_id"], each["position"]].append(each["probability"])
    assert len(logged) == 1 + 2 * 5
    for chances in logged.values():
        assert np.ptp(chances) < 1e-9
        assert abs(len(chances) - draws * chances[0]) <= 4 * np.sqrt(draws * chances[0] * (1 - chances[0]))
