"""The dashboard in a real browser, on real servers."""

import json
import re
import time

from playwright.sync_api import expect

from infra.stack.kafka import run_tool
from streams.demo.background import background_worker
from tests.support.live import Live
from tests.support.waiting import wait_until
from tests.support.web import TOKEN, get, serving, tiles

SETTINGS = {
    "join": {"window": "1s"},
    "slate": {"size": 3},
    "serve": {"token": TOKEN},
    "policies": {"main": {"kind": "linucb"}},
}
MARKUP = ["<script>", "<script>alert(1)</script>", "<img src=x onerror=alert(1)>"]
ITEMS = [{"type": "item", "item_id": f"<i>{n}", "title": f"<b>{n}</b>", "tags": MARKUP} for n in range(3)]


def requests(first, count, **more):
    return [
        {"type": "request", "request_id": f"r{n}", "user_id": "u", **more}
        for n in range(first, first + count)
    ]


def test_from_a_new_installation_through_faults_the_cards_say_what_to_do(real_tables, tmp_path, page, brisk):
    with Live(tmp_path, real_tables, SETTINGS) as live:
        lag, keeping_up, learning = map(page.locator, ["#lag", "#keeping-up h2", "#learning h2"])
        with serving(live.config) as url:
            assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
            expect(page.locator("#keeping-up p")).to_contain_text("Start one with slateloop worker")
            page.goto(f"{url}/slate?user=")
            expect(page.locator("#notices")).to_contain_text("No worker is running, so this page may lack")
            expect(page.locator("#about")).to_contain_text("It is empty: the catalogue has no items.")
            page.get_by_role("link", name="See the overview").click()
            worker = live.enter_context(background_worker(live.config))
            expect(learning).to_have_text("Nothing learned yet")
            expect(page.locator("#learning p")).to_contain_text("Send the catalogue")
            expect(page.get_by_role("link", name="Try it")).to_be_hidden()
            assert get(f"{url}/try", TOKEN)[0] == 404

            an_hour_ago = time.time() - 3600
            live.send(*requests(1000, 1, time=an_hour_ago))
            expect(keeping_up).to_have_text("No items, so slates are empty")

            live.send(*ITEMS, {"type": "item", "item_id": "x", "features": {"<script>": {}}})
            expect(keeping_up).to_have_text("Keeping up")
            expect(page.locator("#letters")).to_contain_text("features.<script>")
            expect(page.locator("#notices")).to_contain_text("1 of the latest 4 records on the items topic")
            live.send(*requests(0, 40, time=an_hour_ago))
            expect(learning).to_have_text("Learning")
            page.get_by_role("button", name="3h").click()
            expect(page.locator("#rewards dd").nth(1)).to_have_text("120")
            expect(page.locator("#reward-chart .empty")).to_be_hidden()
            page.get_by_role("button", name="15m").click()
            expect(page.locator("#reward-chart .empty")).to_have_text("No decisions in this span.")
            assert (tiles(page, "#rewards")["Impressions"], tiles(page, "#coverage")["Slates"]) == ("0", "0")

            live.send(*({"type": "click", "request_id": f"r{n}", "itemId": "<i>0"} for n in range(9)))
            expect(page.locator("#learning p")).to_contain_text(
                "9 of the latest 9 records on the clicks topic became dead letters (item_id"
            )
            expect(page.locator("#learning")).to_have_class("verdict warning")
            page.get_by_role("button", name="See the dead letters").click()
            expect(page.locator("#letters")).to_be_in_viewport()
            expect(lag).to_have_text("0")

            worker.worker.stopping.set()
            worker.join()
            live.send(*requests(40, 60))
            expect(lag).to_have_text("60")
            expect(keeping_up).to_have_text("No worker is running")
            expect(page.locator("#keeping-up p")).to_have_text(
                re.compile(r"60 records wait, the oldest for [1-9]")
            )
            assert lag_by_kafkas_tool(live, "decide") == 60

            live.enter_context(background_worker(live.config))
            expect(lag).to_have_text("0")
            expect(keeping_up).to_have_text("Keeping up")
            live.settled()

            page.get_by_role("link", name="Slate").click()
            page.get_by_label("User id").fill("<u>someone")
            page.get_by_role("button", name="Show the slate").click()
            expect(page.locator("#slate li")).to_have_count(3)
            expect(page.locator("#notices")).to_have_count(0)
            assert sorted(page.locator(".cloud").first.locator("bdi").all_inner_texts()) == sorted(MARKUP)
            assert sorted(page.locator("#slate h3 bdi").all_inner_texts()) == [
                item["title"] for item in ITEMS
            ]
            expect(page.locator("#about")).to_contain_text("Nothing is known of the user <u>someone")
            assert page.locator("main :is(script, img, b, u), bdi > *").count() == 0
            assert get(f"{url}/api/slate?user={'x' * 1000}", TOKEN)[0] == 400
            assert get(f"{url}/api/slate?policy=mian", TOKEN)[1].endswith("""did you mean 'main'?"}""")
            page.goto(url)
        expect(keeping_up).to_have_text("The server does not answer")
        assert {each["user_id"] for each in live.read("decisions")} == {"u"}
        assert live.settled()["policies"]["main"]["impressions"] == 300

        restarted_at = time.time()
        with serving(live.config) as url:

            def counted():
                view = json.loads(get(f"{url}/api/overview", TOKEN)[1])
                return view if view.get("totals", {}).get("impressions") == 180 else None

            view = wait_until(counted, "the last 15 minutes' impressions")
        before = [point for point in view["flow"] if point["time"] < restarted_at and "records" in point]
        assert max(point["records"]["decide"] for point in before) == 60


def lag_by_kafkas_tool(live, role):
    kafka = live.config.kafka
    arguments = "--bootstrap-server", kafka.bootstrap, "--describe", "--group", kafka.group(role)
    heading, *rows = map(
        str.split, filter(None, run_tool("consumer.group.ConsumerGroupCommand", *arguments).splitlines())
    )
    return sum(int(row[heading.index("LAG")]) for row in rows)
