import doctest
import inspect
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import slateloop
from schemas.events import ItemEvent, Request
from slateloop import BadInput, Recommender, UserError, Verbs
from streams.admin.model_transfer import export_model, import_model
from streams.models.file import read_model_file
from tests.support.live import Live

GENRES = ("jazz", "rock", "folk")
ITEMS = [
    {"type": "item", "item_id": f"{genre}{n}", "features": {"genre": genre, "year": 2000 + n}}
    for genre in GENRES
    for n in range(10)
]
CONFIG = {"slate": {"size": 4}, "placements": {"folk": {"item_filter": {"genre": "folk"}}}}


@pytest.fixture
def recommender():
    """Thirty listeners, each of whom has played six records of one genre."""
    recommender, rng = Recommender(CONFIG), np.random.default_rng(0)
    recommender.send(ITEMS)
    for user in range(30):
        for n in rng.permutation(10)[:6]:
            recommender.click(f"{GENRES[user % 3]}{n}", user_id=user)
    return recommender


def scores(recommender, user_id):
    slate = recommender.rank(user_id, size=30, request_id=f"all-{user_id}", time=datetime.now(UTC))
    return {item.item_id: item.score for item in slate.items}


def test_the_package_s_own_example_runs():
    result = doctest.testmod(slateloop)
    assert result.attempted and not result.failed


def test_importing_is_quick_and_a_client_needs_no_numerical_library():
    program = """
import sys, slateloop
assert not {"pydantic", "streams"} & {*sys.modules}
slateloop.Client
assert not {"numpy", "sqlalchemy", "confluent_kafka", "aiohttp"} & {*sys.modules}
slateloop.Recommender
assert not {"sqlalchemy", "confluent_kafka", "faust", "pandas"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_rank_takes_every_field_of_a_request():
    assert inspect.signature(Verbs.rank).parameters.keys() - {"self"} == Request.model_fields.keys() - {
        "type"
    }


def test_the_fields_of_a_request_have_their_effect(recommender):
    rank = recommender.rank
    assert all(each.startswith("rock") for each in rank(1).item_ids)
    assert all(each.startswith("folk") for each in rank(1, placement="folk").item_ids)
    assert sorted(rank(item_filter={"year": {"$gte": np.int64(2009)}}).item_ids) == [
        "folk9",
        "jazz9",
        "rock9",
    ]
    assert rank(1, pinned=[{"item_id": "jazz0", "position": 2}]).item_ids[1] == "jazz0"
    assert rank(similar_to={"jazz0"}).item_ids[0].startswith("jazz")
    assert rank(session_id="s", recent_items=("folk1", "folk2")).item_ids[0].startswith("folk")
    assert rank(candidates=np.array(["jazz1", "jazz2"]), exclude=["jazz1"]).item_ids == ["jazz2"]


def test_a_repeated_request_gets_its_first_decision_until_its_user_is_erased(recommender):
    first = recommender.rank(1, request_id="r")
    assert recommender.rank(2, request_id="r") == first
    recommender.send({"type": "user", "user_id": 1, "removed": True})
    with pytest.raises(BadInput, match="used before"):
        recommender.rank(1, request_id="r")


def test_clicks_and_silence_are_learned_and_the_loop_goes_on_after_its_windows_are_closed():
    recommender = Recommender({"slate": {"size": 1, "cooldown": 0}, "policies": {"main": {"kind": "ucb1"}}})
    recommender.send(ItemEvent(item_id="liked"), ItemEvent(item_id="passed-over"))
    shown = []
    for _ in range(60):
        slate = recommender.rank("ada")
        shown += slate.item_ids
        if slate.item_ids == ["liked"]:
            recommender.click("liked", request_id=slate.request_id)
        recommender.close_windows()
    assert shown.count("liked") > 45 and "passed-over" in shown


def test_a_frame_is_read_as_its_csv_is(tmp_path):
    frame = pd.DataFrame(
        {
            "sku": [1, 2, 3],
            "title": ["Mug | blue", "Pan", None],
            "colours": ["red|blue", "red", None],
            "price": [1.25, np.nan, 3],
            "sale": [True, False, True],
            "published": pd.to_datetime(["2024-01-02", None, "2025-03-04"]),
            "tags": [["a", "b"], [], ["c"]],
        }
    ).set_index("sku")
    frame.to_csv(tmp_path / "items.csv")
    catalogues = []
    for source in frame, tmp_path / "items.csv":
        recommender = Recommender()
        assert recommender.send(source, columns={"item_id": "sku"}).accepted == 3
        items = recommender._loop.items.values()
        catalogues.append(
            [(each.item_id, each.title, each.published, each.tags, each.features) for each in items]
        )
    assert catalogues[0] == catalogues[1]
    assert catalogues[0][0][3:] == (["a", "b"], {"colours": ["red", "blue"], "price": 1.25, "sale": True})


def test_a_frame_of_pairs_alone_gives_slates_and_one_with_a_type_is_events():
    recommender = Recommender({"slate": {"size": 1}})
    pairs = [(user, f"{GENRES[user % 2]}{n}") for user in range(20) for n in range(4) if (user, n) != (0, 3)]
    recommender.send(pd.DataFrame(pairs, columns=["user_id", "item_id"]))
    assert recommender.rank(0).item_ids == ["jazz3"]
    recommender.send(
        pd.DataFrame(
            [{"type": "item", "item_id": "jazz3", "removed": True}, {"type": "user", "user_id": "u"}]
        )
    )
    assert recommender.rank(0).item_ids != ["jazz3"]


def test_one_bad_event_refuses_the_call_unless_it_is_skipped():
    recommender, events = Recommender(), [*ITEMS[:2], {"type": "item"}, 7]
    with pytest.raises(BadInput, match=r"event 2: item_id.*1 more.*Nothing was taken"):
        recommender.send(events)
    assert recommender.rank().items == []
    receipt = recommender.send(events, skip_bad=True)
    assert (receipt.accepted, [fault.place for fault in receipt.skipped]) == (2, ["event 2", "event 3"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda it: it.rank(size=0), "size"),
        (lambda it: it.rank(placement="flok"), "folk"),
        (lambda it: it.rank(item_filter={"year": {"$after": 1}}), "item_filter"),
        (lambda it: it.rank(similar_to=[{"id": "jazz0"}]), "similar_to"),
        (lambda it: it.rank(session_id=""), "session_id"),
        (lambda it: it.rank(context={"at": object()}), "context.at"),
        (lambda it: it.click("a"), "request_id or a user_id"),
        (lambda it: it.send("absent.csv"), "no such file"),
        (lambda it: it.send(ITEMS, liked=4), "liked_from"),
        (lambda it: it.send(ITEMS, kind="item"), "items"),
        (lambda it: it.send(ITEMS, columns={"sku": "item_id"}), "ours is the key"),
        (lambda it: it.send(pd.DataFrame({"name": ["a"]})), "columns="),
        (lambda it: it.save("m.safetensors", "mian"), "main"),
        (lambda it: Recommender({"slate": {"sise": 3}}), "size"),
        (lambda it: Recommender.load("absent.safetensors"), "no such file"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(UserError, match=words):
        call(Recommender(CONFIG))


def test_a_saved_recommender_goes_on_as_it_would_have(recommender, tmp_path):
    recommender.send({"type": "user", "user_id": 1, "features": {"age": 30}})
    slate = recommender.rank(1)
    recommender.click(slate.item_ids[0], request_id=slate.request_id)
    recommender.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model", CONFIG)
    for each in recommender, loaded:
        each.send({"type": "item", "item_id": "new", "features": {"genre": "rock"}})
    expected = scores(recommender, 1)
    assert len(expected) == 31 - 7
    assert scores(loaded, 1) == pytest.approx(expected, abs=1e-2)
    with pytest.raises(UserError, match="of kind o3ers, not ucb1"):
        Recommender.load(tmp_path / "model", {"policies": {"main": {"kind": "ucb1"}}})


def test_a_model_goes_into_a_live_installation_and_comes_back(recommender, any_tables, tmp_path):
    recommender.save(tmp_path / "ours")
    with Live(tmp_path, any_tables) as live:
        export_model(live.servers, import_model(live.servers, tmp_path / "ours", None), tmp_path / "theirs")
    assert len({read_model_file(tmp_path / name).model.checksum for name in ("ours", "theirs")}) == 1
    back = Recommender.load(tmp_path / "theirs")
    back.send(ITEMS)
    assert back.rank(2).item_ids[0].startswith("folk")


def test_a_cooldown_for_ever_that_is_set_later_holds_back_the_history(tmp_path):
    recommender = Recommender()
    recommender.send([each | {"time": 1e9} for each in ITEMS])
    recommender.click("jazz1", user_id="ada", time=1e9)
    recommender.save(tmp_path / "model")
    later = Recommender.load(tmp_path / "model", {"slate": {"cooldown": "forever"}})
    assert {each["item_id"] for each in ITEMS} - set(later.rank("ada", size=30).item_ids) == {"jazz1"}
