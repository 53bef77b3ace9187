"""`explain` and its pages, on one small shop."""

import json
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from policy.assignment import assign
from streams.cli.main import main
from streams.explain.origins import PARTS, SOURCES
from streams.explain.terminal import decision_lines
from tests.support.gateway import rank
from tests.support.history import worker_on_thread
from tests.support.live import Live
from tests.support.pictures import picture
from tests.support.servers import own_tables
from tests.support.traffic import at_rest
from tests.support.waiting import wait_until
from tests.support.web import fits_its_width, get, serving, tiles

SHARES = {"main": 0.5, "dice": 0.3, "theirs": 0.2}
SETTINGS = {
    "join": {"window": "1s"},
    "slate": {"size": 3, "candidates": 40, "max_item_age": "30d"},
    "placements": {"kids": {"item_filter": {"shelf": "s0"}}},
    "policies": {
        "main": {"share": 0.5},
        "dice": {"kind": "uniform", "share": 0.3},
        "theirs": {"kind": "external", "share": 0.2},
    },
}
USERS = {
    name: [f"u{n}" for n in range(40) if assign(f"u{n}", SHARES, "slateloop") == name] for name in SHARES
}
ANN, GONE, BACK, *_ = USERS["main"]
LONG = "Unbroken" * 30
ITEMS = [
    *(
        {
            "item_id": f"i{n}",
            "title": f"Book {n} of shelf {n % 3}",
            "features": {"shelf": f"s{n % 3}"},
            "tags": ["<b>"],
        }
        for n in range(90)
    ),
    {"item_id": "hers", "author_id": ANN, "title": LONG, "image": "cover.png", "features": {LONG: LONG}},
    {"item_id": "outside", "image": "../cover.png"},
    {"item_id": "ancient", "published": "2001-01-01"},
    {"item_id": "withdrawn", "removed": True},
]


def click(user_id, item_id, **more):
    return {"type": "click", "user_id": user_id, "item_id": item_id, **more}


@pytest.fixture(scope="module")
def shop(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "pictures").mkdir()
    for place in (folder, folder / "pictures"):
        picture().save(place / "cover.png")
    with ExitStack() as stack:
        live = stack.enter_context(Live(folder, stack.enter_context(own_tables(servers)), SETTINGS))
        live.send(*({"type": "item"} | item for item in ITEMS))
        stop_worker = worker_on_thread(live)
        # Only the test of pictures says where they are, so that no network has to embed them.
        image = live.config.features.model_validate({"image": {"root": folder / "pictures"}}).image
        url = stack.enter_context(serving(live.config))
        live.send({"type": "user", "user_id": ANN, "features": {"town": "Ely"}})
        live.send(
            *(click(user, f"i{n}") for user in USERS["main"] for n in (0, 3, 6) if (user, n) != (ANN, 6))
        )
        live.send(click(ANN, "i1", reward=-1), click(f"{ANN} ", "i2"))
        live.send(
            *({"type": "tag", "user_id": user, "item_id": "i0", "tags": ["cosy"]} for user in (ANN, GONE))
        )
        live.settled()
        wait_until(lambda: json.loads(get(f"{url}/api/user?user={ANN}")[1])["disliked"], "the server's model")
        served = rank(url, "r1", user_id=ANN, pinned=[{"item_id": "i50", "position": 3}])
        for user in (GONE, BACK):
            rank(url, f"of-{user}", user_id=user, candidates=["i80", "i81"])
        rank(url, "given", user_id=USERS["dice"][0], candidates=["i80", "i81"])
        own = {"type": "decision", "request_id": "own", "user_id": USERS["theirs"][0]}
        live.send(own | {"items": [{"item_id": "i80", "score": 7}]}, click(None, "i80", request_id="own"))
        live.send(click(ANN, served["items"][1]["item_id"], request_id="r1", reward=2.5))
        live.settled()
        erased_at = time.time()
        live.send(*({"type": "user", "user_id": user, "removed": True} for user in (GONE, BACK)))
        live.settled()
        live.send(click(BACK, "i9", time=erased_at + 5))
        live.wait_for(at_rest, "the click that names no request to be matched")
        version = live.settled()["policies"]["main"]["version"]
        stop_worker()  # looking needs none, and an idle one takes CPU time

        def api(path, **query):
            status, text = get(f"{url}/api/{path}?{urlencode(query)}")
            return status, json.loads(text)

        def follows():
            return api("slate", policy="main")[1]["decision"]["model_version"] == version

        wait_until(follows, "the server's model")
        wait_until(lambda: api("site")[1]["alarm"], "the pages to miss the worker")
        yield SimpleNamespace(live=live, url=url, served=served, api=api, image=image)


@pytest.fixture
def explain(shop, monkeypatch, capsys):
    """Gives the JSON, or with `text` the exit code and all that was printed."""

    def run(*arguments, text=False):
        words = ["slateloop", "explain", *arguments, "--config", str(shop.live.config_file)]
        monkeypatch.setattr(sys, "argv", words if text else [*words, "--json"])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = "".join(capsys.readouterr())
        return (stop.value.code or 0, printed) if text else json.loads(printed)

    return run


def test_a_decision_is_as_it_was_served_with_its_rewards_sources_and_parts(shop, explain):
    found, served = explain("r1"), shop.served
    assert found | served == found | {"items": served["items"]}
    assert [item | ours for item, ours in zip(found["items"], served["items"], strict=True)] == found["items"]
    assert [item["reward"] for item in found["items"]] == [0, 2.5, 0]
    first = found["items"][0]
    assert (first["item_id"], found["items"][2]["source"]) == ("i6", "pinned")
    for item in found["items"]:
        assert sum(item["parts"].values()) == pytest.approx(item["score"])
        assert item["parts"].keys() <= PARTS.keys()
    assert {item["source"] for item in explain("given")["items"]} == {"request"}
    text = explain("r1", text=True)[1]
    assert "reward 2.5" in text and "because of: Book" in text and SOURCES[first["source"]] in text


def test_a_history_that_adds_nothing_to_the_score_is_not_called_its_cause(shop):
    decision = shop.api("decision", request="r1")[1]
    decision["items"] = [decision["items"][0] | {"parts": {"history": 0}}]
    text = "\n".join(decision_lines(decision))
    assert "retrieved, but not scored, by: Book" in text and "because of" not in text


def test_a_platforms_own_decision_has_what_it_gave(explain):
    found = explain("own")
    assert (found["policy"], found["as_served"]) == ("theirs", True)
    assert found["items"] == [{"item_id": "i80", "position": 1, "score": 7, "clicked": True, "reward": 1}]


def test_without_its_record_a_decision_has_what_the_join_keeps(shop, explain, monkeypatch):
    monkeypatch.setattr("streams.explain.decisions.scan", lambda *_: [])
    found = explain("r1")
    assert (found["as_served"], found["user_id"], found["items"][1]["reward"]) == (False, ANN, 2.5)
    assert "not available" in explain("r1", text=True)[1]


def test_a_scores_parts_say_what_is_owed_to_the_visitor(shop):
    def parts(user):
        return [item["parts"] for item in shop.api("slate", user=user, policy="main")[1]["decision"]["items"]]

    assert {each[name] for each in parts("nobody") for name in ("history", "context", "taste")} == {0}
    assert parts(ANN)[0]["history"] > 0


@pytest.mark.parametrize(
    ("item", "more", "held_back"),
    [
        ("nonesuch", {}, "unknown"),
        ("withdrawn", {}, "removed"),
        ("hers", {}, "own"),
        ("i0", {}, "cooldown"),
        ("ancient", {}, "too_old"),
        ("i4", {"placement": "kids"}, "filtered"),
        ("i4", {"filter": '{"shelf": "s2"}'}, "filtered"),
        ("i4", {"filter": '{"shelf": "s1"}'}, None),
    ],
)
def test_each_rule_that_holds_an_item_back_is_named(explain, item, more, held_back):
    options = [word for name, value in more.items() for word in (f"--{name}", value)]
    found = explain("--user", ANN, "--item", item, *options)
    assert found["held_back"] == held_back
    assert (found["score"] is None, found["rank"] is None) == (
        held_back in ("unknown", "removed"),
        bool(held_back),
    )


@pytest.mark.parametrize("user", [ANN, USERS["dice"][0]])
def test_the_candidates_ranks_agree_with_the_slate_and_the_rest_are_not_retrieved(shop, user):
    found = {f"i{n}": shop.api("absence", user=user, item=f"i{n}")[1] for n in range(20)}
    assert {None, "not_retrieved"} <= {each["held_back"] for each in found.values()}
    for item in shop.api("slate", user=user)[1]["decision"]["items"]:
        own = shop.api("absence", user=user, item=item["item_id"])[1]
        assert (own["held_back"], own["position"], own["rank"]) == (None, item["position"], item["position"])
        assert own["score"] == pytest.approx(item["score"], abs=1e-3)


def test_a_user_has_their_history_tags_and_slates(shop, explain):
    found, clicked = explain("--user", ANN), shop.served["items"][1]["item_id"]
    assert found["history"][0]["item_id"] == clicked
    assert {each["item_id"] for each in found["history"]} == {clicked, "i0", "i3"}
    assert (found["disliked"], found["tags"]) == (["i1"], [{"item_id": "i0", "tags": ["cosy"]}])
    assert (found["features"], found["reach"]) == ({"town": "Ely"}, 86401)
    assert [(each["request_id"], each["items"][1]["reward"]) for each in found["slates"]] == [("r1", 2.5)]
    assert "tagged Book 0 of shelf 0 [i0]: cosy" in explain("--user", ANN, text=True)[1]


def test_nothing_of_an_erased_user_is_shown_even_once_the_id_is_used_again(shop, explain):
    for path, query in [
        *((path, {"user": GONE, "item": "i0"}) for path in ("user", "slate", "absence")),
        *(("decision", {"request": f"of-{user}"}) for user in (GONE, BACK)),
    ]:
        status, answer = shop.api(path, **query)
        assert (status, [*answer]) == (410, ["error"])
    back = explain("--user", BACK)
    assert ([each["item_id"] for each in back["history"]], back["slates"]) == (["i9"], [])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "give a request id"),
        (["r1", "--user", ANN], "give a request id"),
        (["--user", ANN, "--placement", "kids"], "need both"),
        (["nonesuch"], "for 24 h (join.window plus join.late)"),
        (["--user", GONE], "erased"),
        (["--user", "", "--item", "i0"], "user: is empty"),
        (["--item", "nonesuch"], "no item has the id"),
        (["--user", USERS["theirs"][0], "--item", "i0"], "your own ranker"),
        (["--user", ANN, "--item", "i0", "--placement", "kid"], "did you mean 'kids'?"),
        (["--user", ANN, "--item", "i0", "--filter", "shelf=s0"], "not JSON"),
        (["--user", ANN, "--item", "i0", "--filter", '{"shelf": {"$like": 1}}'], "$like"),
    ],
)
def test_a_question_that_has_no_answer_gets_one_line(explain, arguments, said):
    code, printed = explain(*arguments, text=True)
    assert (code, printed.count("\n")) == (2, 1)
    assert said in printed


def test_the_pages_lead_from_a_user_to_a_decision_and_an_item(shop, page):
    page.goto(f"{shop.url}/user")
    expect(page.locator("#reach")).to_contain_text("for 24 h")
    page.get_by_label("User id").fill(ANN)
    page.keyboard.press("Enter")
    expect(page.locator("#tags")).to_contain_text("cosy")
    expect(page.locator("#history")).to_contain_text("disliked")
    expect(page.locator("#history td[data-heading=Weight]")).to_have_text(["2.5", "1", "1", "disliked"])
    expect(page.locator("#slates [data-heading='What came of it']").last).to_contain_text("reward 2.5")
    page.locator("#slates a").first.click()

    expect(page.locator("#slate h3 .state")).to_have_text(["no click", "reward 2.5", "no click"])
    first = page.locator("#slate li").first
    expect(page.locator("#slate li").last).to_contain_text(SOURCES["pinned"])
    expect(first).to_contain_text("Probability of standing at this position: 1.")
    expect(page.locator("#about")).to_contain_text("GMT+5:30")
    *parts, score = map(float, first.locator(".parts dd").all_inner_texts())
    assert sum(parts) == pytest.approx(score, abs=0.03 * max(map(abs, parts)))
    assert score == pytest.approx(shop.served["items"][0]["score"], abs=0.01 * max(map(abs, parts)))
    first.locator(".because a").first.click()

    expect(page.locator("#neighbours li")).to_have_count(8)
    page.get_by_label("Why not for user").fill(ANN)
    page.keyboard.press("Enter")
    expect(page.locator("#absence")).to_contain_text("Held back (cooldown)")
    expect(page.locator("#neighbours li").first).to_contain_text("of shelf 0")


def test_an_item_is_found_by_title_and_has_its_figures(shop, page, explain):
    wait_until(lambda: shop.api("item", item="i80")[1]["impressions"] == 4, "the monitor to count")
    page.goto(f"{shop.url}/item?item=SHELF+book+8")
    page.get_by_role("link", name="Book 80 of").click()
    expect(page.locator(".facts")).to_contain_text("shelfs2")
    assert tiles(page, "#found") == {"Impressions": "4", "Reward": "1", "Reward rate": "0.25"}
    assert "4 impressions and a reward of 1 since" in explain("--item", "i80", text=True)[1]
    page.goto(f"{shop.url}/item?item=nonesuch")
    expect(page.locator("#about")).to_contain_text("No item has this id")


def test_a_picture_comes_only_from_the_configured_folder_and_long_names_fit_a_phone(shop, page, monkeypatch):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{shop.url}/item?item=hers")
    expect(page.locator("#found")).to_contain_text("Its picture is not shown: [features.image]")
    monkeypatch.setitem(vars(shop.live.config.features), "image", shop.image)
    page.reload()
    expect(page.locator(".picture")).to_have_js_property("naturalWidth", 96)
    assert fits_its_width(page)
    assert "leads outside" in shop.api("picture", item="outside")[1]["error"]
    hers = {"user": LONG, "policy": "main", "filter": json.dumps({"author_id": ANN})}
    for path in (
        f"user?user={ANN}",
        "decision?request=r1",
        f"slate?{urlencode(hers)}",
    ):
        page.goto(f"{shop.url}/{path}")
        expect(page.locator("#found a").first).to_be_visible()
        assert fits_its_width(page)


def test_a_look_up_tells_a_mistyped_id_an_erased_one_and_one_with_a_space(shop, page):
    about = page.locator("#about")
    for path in ("slate", "user"):
        page.goto(f"{shop.url}/{path}?user=nobody")
        expect(about).to_contain_text("Nothing is known of the user nobody")
        page.goto(f"{shop.url}/{path}?user={GONE}")
        expect(about).to_contain_text("has been erased")
        expect(page.locator("#found")).to_be_empty()
    page.get_by_label("User id").fill(f"{ANN} ")
    page.keyboard.press("Enter")
    expect(page.locator("#history a")).to_have_text(["Book 2 of shelf 2"])
    assert shop.api("slate", user=f"{ANN} ")[1]["assigned"] == assign(f"{ANN} ", SHARES, "slateloop")


def test_a_slates_link_gives_the_same_view_with_its_placement_and_filter(shop, page):
    page.goto(f"{shop.url}/slate")
    page.get_by_label("User id").fill(ANN)
    expect(page.locator("[name=policy] option")).to_have_text(["the user's own", "main", "dice"])
    page.get_by_label("Policy").select_option("dice")
    page.get_by_label("Placement").select_option("kids")
    page.get_by_label("Filter").fill('{"tags": "<b>"}')
    page.keyboard.press("Enter")
    expect(page.locator("#slate h3 a")).to_contain_text(["of shelf 0"] * 3)
    worded = "async (item) => (await import('./static/cards.js')).because(item, {}).textContent"
    for prior, words in ((0, "adds nothing to its score"), (1, "Because of")):
        assert words in page.evaluate(worded, {"because": ["i2"], "parts": {"prior": prior}})
    seen = page.locator("main").inner_text()
    page.reload()
    expect(page.locator("main")).to_have_text(seen, use_inner_text=True)
    expect(page.get_by_label("Placement")).to_have_value("kids")
    assert len({shop.api("slate")[1]["assigned"] for _ in range(12)}) == 1


def test_a_guessed_tag_is_drawn_apart_and_smallest_and_a_slow_answer_says_loading(shop, page):
    answer, held = shop.api("slate", user=ANN)[1], []
    tags = [
        {"tag": "guessed", "weight": 9, "suggested": True},
        {"tag": "a", "weight": 1},
        {"tag": "b", "weight": 0},
    ]
    answer["decision"]["items"] = [answer["decision"]["items"][0] | {"tags": tags}]
    page.route("**/api/slate*", lambda route: held.append(route))
    page.goto(f"{shop.url}/slate?user={ANN}")
    expect(page.locator("#about")).to_have_text("Loading…")
    wait_until(lambda: page.title() and held)[0].fulfill(json=answer)
    expect(page.locator(".guesses")).to_have_text("Guesses:guessed")
    expect(page.locator(".guess")).to_have_css("border-top-style", "dashed")
    sizes = page.locator(".cloud bdi").evaluate_all(
        "(all) => all.map((e) => parseFloat(getComputedStyle(e).fontSize))"
    )
    assert sizes[-1] < min(sizes[:-1])
