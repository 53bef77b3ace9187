"""Clicks as visitors' histories: outside slates, inside them, and across sessions."""

import logging

import pytest

from schemas.log import Interaction, Item, Observation, SessionLink
from tests.support.piping import START, Piped, click, item, request

CATALOGUE = [item(each) for each in "abcd"]
SHOWN = request("r", candidates=["a", "b"])
YEAR = 365 * 86_400


def plain(item_id, at, **fields):
    return click(item_id, at, None, **({"user_id": "u"} | fields))


def erasure(at):
    return {"type": "user", "user_id": "u", "removed": True, "time": START + at}


def history(piped):
    return [(each.user_id, each.session_id, each.item_id, each.reward) for each in piped.logged(Interaction)]


def test_a_click_outside_any_slate_is_learned_once_and_earns_no_policy_anything():
    piped = Piped(
        [*CATALOGUE, *[plain("a", 1, event_id="e", action="buy")] * 2], join={"rewards": {"buy": 5}}
    )
    assert piped.logged(Interaction) == [Interaction("u", None, "a", START + 1, 5, "buy")]
    model = piped.loop.models["main"]
    assert (model.impressions, model.reward, piped.outcomes, piped.letters) == (0, 0, [], [])
    assert (piped.tally.organic, piped.tally.duplicates, piped.tally.waiting) == (1, 1, 0)


def test_the_very_next_request_knows_of_an_interaction():
    pairs = [plain(each, 1, user_id=f"{one}{n}") for n in range(20) for one in ("ab", "cd") for each in one]
    asked = [plain("a", 2), request("r", 2, size=1), plain("c", 2, user_id="v"), request("s", 2, "v", size=1)]
    assert Piped([*CATALOGUE, *pairs, *asked], policies={"main": {}}).slates == [["b"], ["d"]]


def test_a_click_inside_a_slate_enters_the_history_and_its_duplicate_does_not():
    piped = Piped([SHOWN, click("a", 1), click("a", 2), click("b", 3, action="seen")])
    assert piped.logged(Interaction) == [Interaction("u", None, "a", START + 1, 1, policy="main")]


def test_an_interaction_that_a_late_decision_claims_is_not_learned_again():
    piped = Piped([plain("a", 5), SHOWN])
    assert (history(piped), piped.results[0]) == ([("u", None, "a", 1)], ("click", {"a": 1}))


def test_a_slate_does_not_claim_the_clicks_of_its_own_moment_that_came_before_it():
    assert Piped([plain("a", 0), SHOWN]).results == [("timeout", {"a": 0, "b": 0})]


def test_a_session_s_click_finds_its_slate_unless_that_was_another_user_s():
    slates = [
        request(name, 0, user, session_id=name, candidates=["a"]) for name, user in [("s", None), ("t", "v")]
    ]
    piped = Piped([*slates, plain("a", 1, session_id="t"), plain("a", 2, user_id=None, session_id="s")])
    assert [each["request_id"] for each in piped.outcomes if each["kind"] == "click"] == ["s"]
    assert history(piped) == [("u", "t", "a", 1), (None, "s", "a", 1)]


def test_a_session_s_history_and_cooldowns_pass_to_its_user_once():
    both = [request(name, 2, session_id="s", candidates=[]) for name in "qr"]
    piped = Piped([*CATALOGUE, plain("a", 1, user_id=None, session_id="s"), *both, request("alone", 3)])
    assert piped.logged(SessionLink) == [SessionLink("s", "u", START + 2)]
    assert sorted(piped.slates[-1]) == ["b", "c", "d"]


def test_a_click_that_its_session_s_link_overtook_is_the_user_s_and_a_later_one_is_not():
    clicks = [plain(each, at, user_id=None, session_id="s") for each, at in [("a", 1), ("b", 3)]]
    both = [request(f"r{at}", at, session_id="s", candidates=[]) for at in (2, 4)]
    piped = Piped([both[0], *clicks, both[1]])
    assert history(piped) == [("u", "s", "a", 1), (None, "s", "b", 1)]
    assert [link.time - START for link in piped.logged(SessionLink)] == [2, 4]


def test_an_erasure_takes_the_history_and_what_of_it_comes_late():
    anonymous = {"user_id": None, "session_id": "s"}
    before = [plain("a", 1, **anonymous), plain("b", 2), request("r", 3, session_id="s", candidates=["c"])]
    piped = Piped(
        [*before, erasure(9), plain("d", 4), plain("d", 2, **anonymous), click("c", 10, user_id="u")]
    )
    assert [each[2] for each in history(piped)] == ["a", "b"]
    assert not any(table.index for table in piped.loop.models["main"].state.of("user"))


def test_an_outcome_has_its_decision_s_session_placement_and_priors():
    asked = request("r", 2, "v", session_id="s", placement="home", candidates=["a", "b"])
    piped = Piped([*CATALOGUE, plain("a", 1), asked, click("b", 3)], placements={"home": {}})
    shown = dict(zip(piped.shown[0].item_ids, piped.shown[0].priors, strict=True))
    assert [(each.session_id, each.placement, each.priors) for each in piped.logged(Observation)] == [
        ("s", "home", [shown["b"]]),
        ("s", "home", [shown["a"]]),
    ]


def test_items_that_only_interactions_name_are_recommended_until_a_catalogue_comes():
    removal = item("b", 3, removed=True)
    asked = [request(name, at, "v") for name, at in [("r", 2), ("s", 4), ("t", 7)]]
    events = [*(plain(each, 1) for each in "abc"), asked[0], removal, asked[1], item("c", 5), plain("d", 6)]
    piped = Piped([*events, asked[2]])
    assert list(map(sorted, piped.slates)) == [["a", "b", "c"], ["a", "c"], ["c"]]
    assert "d" not in [each.item_id for each in piped.logged(Item)]


@pytest.mark.parametrize(("cooldown", "later"), [("1h", ["a", "b"]), ("forever", ["b"])])
def test_an_interaction_starts_the_cooldown(cooldown, later):
    events = [item("a"), item("b"), plain("a", 1), request("r", 2), request("s", YEAR)]
    assert list(map(sorted, Piped(events, slate={"cooldown": cooldown}).slates)) == [["b"], later]


@pytest.mark.parametrize(
    ("rule", "rewards", "total"),
    [
        ("first", [1, -1], -1),
        ("first", [-1, 1, -2], -1),
        ("max", [1, -2, 5, -1], -1),
        ("last", [1, -1], -1),
        ("last", [-1, 2, 1], 1),
        ("sum", [2, -1], 1),
    ],
)
def test_a_dislike_overrides_an_opening(rule, rewards, total):
    clicks = [click("a", at, reward=reward) for at, reward in enumerate(rewards, 1)]
    piped = Piped([SHOWN, *clicks], join={"rule": rule})
    assert piped.loop.models["main"].reward == total
    assert history(piped)[-1][-1] == (-1 if rule == "sum" else total)


def test_under_last_the_click_that_is_dated_latest_stands():
    piped = Piped([SHOWN, click("a", 5, reward=-1), click("a", 2)], join={"rule": "last"})
    assert (piped.loop.models["main"].reward, piped.tally.duplicates) == (-1, 1)


def test_an_action_that_earns_the_default_reward_is_warned_of_once_and_counted(caplog):
    actions = ["thumb_down", "thumb_down", "thumbs_down", "click", "seen"]
    events = [*(plain("a", 1, action=each) for each in actions), plain("a", 1, action="rate", reward=3)]
    with caplog.at_level(logging.WARNING):
        piped = Piped(events, join={"rewards": {"thumbs_down": -1}})
    assert ["'thumb_down'" in message for message in caplog.messages if "default reward" in message] == [True]
    assert {action: (each.clicks, each.reward) for action, each in piped.tally.actions.items()} == {
        "thumb_down": (2, 2),
        "thumbs_down": (1, -1),
        "click": (1, 1),
        "seen": (1, 0),
        "rate": (1, 3),
    }


def test_actions_past_a_hundred_are_counted_together():
    actions = Piped([plain("a", 1, action=f"a{n}", reward=1) for n in range(150)]).tally.actions
    assert (len(actions), actions["(other)"].clicks) == (101, 50)
