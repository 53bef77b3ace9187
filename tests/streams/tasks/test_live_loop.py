"""The whole loop on servers, with one worker."""

import base64
import random
import time

import pytest

from schemas.events import DeadLetter, Decision, Outcome
from tests.support.live import Live

ITEMS = [
    {"type": "item", "item_id": f"i{n}", "features": {"shelf": n % 3}, "tags": ["red", f"t{n}"]}
    for n in range(12)
]
SHORT = {"join": {"window": "2s", "late": "1h"}, "slate": {"size": 3}}


def request(request_id, user_id="u", **fields):
    return {"type": "request", "request_id": request_id, "user_id": user_id, **fields}


def click(item_id, **fields):
    return {"type": "click", "item_id": item_id, **fields}


def test_one_slate_and_then_silence_is_learned_as_zeros(any_tables, tmp_path):
    with Live(tmp_path, any_tables, SHORT) as live:
        live.send(*ITEMS, request("r", time="2020-01-01T00:00:00Z"))
        worker = live.start_worker()
        status = live.wait_for(
            lambda status: status["policies"]["main"]["impressions"], "the window to close"
        )
        assert (status["policies"]["main"]["impressions"], status["policies"]["main"]["reward"]) == (3, 0)
        [decision] = map(Decision.model_validate, live.read("decisions"))
        assert [item.position for item in decision.items] == [1, 2, 3]
        assert all("red" in [each.tag for each in item.tags] for item in decision.items)
        live.stop_worker(worker)
        [outcome] = map(Outcome.model_validate, live.read("outcomes"))
        assert (outcome.kind, outcome.time) == ("timeout", decision.time + 2)


def test_feedback_of_every_awkward_kind_counts_once(real_tables, tmp_path):
    rng = random.Random(1)
    start = time.time() - 86_400
    given = {"candidates": ["i0", "i1", "i2"], "time": start}
    with Live(tmp_path, real_tables, SHORT) as live:

        def send(*events):
            live.send(*events, key=lambda _: rng.randbytes(4))

        live.start_worker()
        send(*ITEMS, click("i0", request_id="early", time=start + 1))
        live.wait_for(lambda status: status["waiting_clicks"] == 1, "the click to wait")
        names = ["early", "twice", "late", "too-late", "unshown", "repeated", "repeated"]
        send(*(request(name, **given) for name in names), request("named", "v", **given))
        send(
            *[click("i0", request_id="twice", time=start + 1)] * 2,
            click("i9", request_id="unshown", time=start + 1),
            click("i1", user_id="v", time=start + 1),
            click("i9", user_id="v", time=start + 1),
            click("i0", request_id="repeated", time="2999-01-01T00:00:00Z"),
        )
        live.send_bytes("clicks", b"\xff\xfe not JSON")
        live.send_bytes("requests", b"[" * 1_500_000)
        live.wait_for(lambda status: status["policies"]["main"]["impressions"] == 21, "the windows to close")
        send(
            click("i2", request_id="late", time=start + 60, reward=2.5),
            click("i2", request_id="too-late", time=start + 4000),
        )

        status = live.settled()
        assert status["counts"] == {"late": 1, "duplicates": 2, "orphans": 2, "organic": 1, "dead_letters": 5}
        assert (status["policies"]["main"]["impressions"], status["policies"]["main"]["reward"]) == (21, 5.5)
        assert [each["request_id"] for each in live.read("outcomes") if each["kind"] == "correction"] == [
            "late"
        ]
        letters = [DeadLetter.model_validate(each) for each in live.read("dead-letters")]
        assert sorted(letter.reason.partition(":")[0][:16] for letter in letters) == [
            "item_id",
            "the record has 1",
            "the record is no",
            "time",
            "time",
        ]
        assert sum(letter.truncated for letter in letters) == 1
        assert b"\xff\xfe not JSON" in [base64.b64decode(letter.value_base64) for letter in letters]


@pytest.mark.parametrize("by_user", [False, True])
def test_history_sent_at_once_is_joined_as_it_was_live(real_tables, tmp_path, by_user):
    """Weeks of it, all in the topics before the worker starts, so the clicks are read long before their decisions."""
    start, count = 1_600_000_000, 1500
    events = []
    for n in range(count):
        at = start + 1800 * n
        events.append(request(f"r{n}", f"u{n % 7}", candidates=["i0", "i1"], time=at))
        events.append(
            click("i1", time=at + 1, **({"user_id": f"u{n % 7}"} if by_user else {"request_id": f"r{n}"}))
        )
    with Live(tmp_path, real_tables, SHORT, {"policies": {"main": {"kind": "linucb"}}}) as live:
        live.send(*ITEMS, *events)
        live.start_worker()
        status = live.settled()
    assert set(status["counts"].values()) == {0}
    assert (status["policies"]["main"]["impressions"], status["policies"]["main"]["reward"]) == (
        2 * count,
        count,
    )


def test_deciders_follow_removals_cooldowns_and_tags(real_tables, tmp_path):
    with Live(tmp_path, real_tables, {"slate": {"size": 20}}) as live:
        live.send(*ITEMS, request("first"), key=lambda event: event.get("item_id"))
        live.start_worker("--roles", "decide")
        live.start_worker("--roles", "featurize,join,learn")
        live.caught_up()
        live.send_bytes("items", None, key="i0")
        tag = {"type": "tag", "user_id": "u", "item_id": "i2", "tags": ["Night Sky"]}
        live.send(click("i1", request_id="first"), tag)
        asked = iter(range(1000))

        def reflects_them(status):
            if status["lag"]:
                return False
            latest = max(live.read("decisions"), key=lambda decision: decision["time"])
            live.send(request(f"again-{next(asked)}"))
            clouds = {item["item_id"]: [each["tag"] for each in item["tags"]] for item in latest["items"]}
            return clouds.keys() == {f"i{n}" for n in range(2, 12)} and "Night Sky" in clouds["i2"]

        live.wait_for(reflects_them, "a slate without the removed and the clicked item")
