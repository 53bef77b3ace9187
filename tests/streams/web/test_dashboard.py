"""The dashboard in a real browser, on real servers."""

import json
import re
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from infra.stack.kafka import run_tool
from streams.demo.background import background_worker
from tests.support.live import Live
from tests.support.web import get, serving

TOKEN = "0123456789abcdef"
SETTINGS = {
    "join": {"window": "1s"},
    "slate": {"size": 3},
    "serve": {"token": TOKEN},
    "policies": {"main": {"kind": "linucb"}},
}
MARKUP = ["<script>", "<script>alert(1)</script>", "<img src=x onerror=alert(1)>"]
ITEMS = [{"type": "item", "item_id": f"<i>{n}", "title": f"<b>{n}</b>", "tags": MARKUP} for n in range(3)]


@pytest.fixture
def page(chromium):
    """It fails the test if a page throws, opens a dialog, breaks its security policy or asks another host."""
    faults = []
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(http_credentials={"username": "anyone", "password": TOKEN})
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url)
        )
        yield page
        browser.close()
    assert faults == []


def requests(first, count):
    return [{"type": "request", "request_id": f"r{n}", "user_id": "u"} for n in range(first, first + count)]


def test_lag_rises_and_falls_and_users_text_stays_text(real_tables, tmp_path, page):
    with Live(tmp_path, real_tables, SETTINGS) as live:
        worker = live.enter_context(background_worker(live.config))
        lag, keeping_up = page.locator("#lag"), page.locator("#keeping-up h2")
        with serving(live.config) as url:
            assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
            expect(page.locator("#learning h2")).to_have_text("Nothing learned yet")
            expect(page.locator("#reward-chart .empty")).to_be_visible()

            live.send(
                *ITEMS, *requests(0, 40), {"type": "item", "item_id": "x", "features": {"<script>": {}}}
            )
            live.wait_for(
                lambda status: status["policies"]["main"]["impressions"] == 120, "the windows to close"
            )
            expect(page.locator("#learning h2")).to_have_text("Learning")
            expect(page.locator("#reward-chart .empty")).to_be_hidden()
            expect(page.locator("#letters")).to_contain_text("features.<script>")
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

            page.get_by_role("link", name="A user's slate").click()
            page.get_by_label("User id").fill("<u>someone")
            page.get_by_role("button", name="Show the slate").click()
            expect(page.locator("#slate li")).to_have_count(3)
            assert sorted(page.locator(".cloud").first.locator("bdi").all_inner_texts()) == sorted(MARKUP)
            assert sorted(page.locator("#slate h3 bdi").all_inner_texts()) == [
                item["title"] for item in ITEMS
            ]
            expect(page.locator("#about")).to_contain_text("<u>someone is served by main")
            assert page.locator("main :is(script, img, b, i, u)").count() == 0
            assert get(f"{url}/api/slate?user={'x' * 1000}", TOKEN)[0] == 400
            assert get(f"{url}/api/slate?policy=mian", TOKEN)[1].endswith("""did you mean 'main'?"}""")
            page.goto(url)
        expect(keeping_up).to_have_text("The server does not answer")
        assert {each["user_id"] for each in live.read("decisions")} == {"u"}
        assert live.settled()["policies"]["main"]["impressions"] == 300

        restarted_at = time.time()
        with serving(live.config) as url:
            view = json.loads(get(f"{url}/api/overview", TOKEN)[1])
        before = [point for point in view["flow"] if point["time"] < restarted_at and "records" in point]
        assert max(point["records"]["decide"] for point in before) == 60
        assert view["rewards"]["policies"].keys() == {"main"}


def lag_by_kafkas_tool(live, role):
    kafka = live.config.kafka
    arguments = "--bootstrap-server", kafka.bootstrap, "--describe", "--group", kafka.group(role)
    heading, *rows = map(
        str.split, filter(None, run_tool("consumer.group.ConsumerGroupCommand", *arguments).splitlines())
    )
    return sum(int(row[heading.index("LAG")]) for row in rows)
