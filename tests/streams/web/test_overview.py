"""The overview's figures against a worked case, and its layout, in a real browser."""

import re
import time
from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import msgspec
import pytest
from playwright.sync_api import expect

from infra.store.models import live_models
from infra.store.monitoring.periods import add_period, save_groups
from infra.store.monitoring.samples import samples_since, save_sample
from policy.experiments.totals import Totals
from schemas.monitoring import Bucket, Groups, MonitorState, Period, Pulse, Sample
from streams.monitoring.history import DAY, HOUR, KEPT, SPANS
from streams.monitoring.overview import past, present
from streams.monitoring.rewards import reward_curves
from streams.monitoring.sampler import Lag, Look
from streams.serving.latency import BOUNDS
from tests.support.history import ROLES, worker_on_thread
from tests.support.live import Live
from tests.support.servers import own_tables
from tests.support.waiting import wait_until
from tests.support.web import fits_its_width, serving, tiles

LONG = "a_policy_with_a_name_that_goes_on_and_on_without_any_break"
SETTINGS = {
    "join": {"window": "1s"},
    "slate": {"size": 2},
    "placements": {"home": {}},
    "policies": {LONG: {"kind": "uniform"}, "theirs": {"kind": "external", "share": 0}},
}
# Each visit has 100 slates of two items of its own, and one empty slate. A fifth of its clicks are late.
CLICKS_BY_AGE = {10 * DAY: 20, 10 * HOUR: 50, HOUR: 80, 300: 30}
WORKED = {
    # Visits, the reward rate, clicks, and the slates that are short: those of the hour before, which asked for three.
    "15m": (1, "0.15", 30, "0 (0%)"),
    "3h": (2, "0.275", 110, "100 (49.5%)"),
    "24h": (3, "0.267", 160, "100 (33%)"),
    "30d": (4, "0.225", 180, "100 (24.8%)"),
}
INTERVALS = {  # Agresti and Coull's, of those rates
    "15m": "0.107 to 0.206",
    "3h": "0.233 to 0.321",
    "24h": "0.233 to 0.303",
    "30d": "0.197 to 0.255",
}
# By the number of visits in the whole days: the items that had half of the impressions, and the Gini coefficient.
CONCENTRATIONS = {
    1: "1 item (Gini 0.80)",
    2: "2 items (Gini 0.60)",
    3: "3 items (Gini 0.40)",
    4: "4 items (Gini 0.20)",
}

# Stretches of time up to now: how long ago each began, its requests a second, and the end of their latency's bin.
STRETCHES = [(10 * DAY, 1, 2.5), (10 * HOUR, 2, 0.25), (HOUR, 10, 0.05), (600, 30, 0.01), (10, 90, 0.002)]
FLOWS = {
    # The first sample's age, requests and clicks a second, and the median and p99 within their bins.
    "15m": ("10 min", "31", "7.75", "8.7 ms", "10 ms"),  # 900 + 17,700 requests
    "3h": ("60 min", "13.5", "3.38", "30 ms", "50 ms"),  # and 30,000
    "24h": ("10 h", "3.15", "0.788", "120 ms", "250 ms"),  # and 64,800
    "30d": ("10 d", "1.09", "0.272", "1.6 s", "2.5 s"),  # and 828,000
}


def visit(live, number, at, clicks, size):
    items = [f"i{2 * number}", f"i{2 * number + 1}"]
    asked = {"type": "request", "placement": "home", "size": size}
    live.send(
        *(asked | {"request_id": f"{number}/{n}", "time": at + n, "candidates": items} for n in range(100)),
        asked | {"request_id": f"{number}/empty", "time": at, "candidates": ["gone"]},
    )
    click = {"type": "click", "item_id": items[0]}
    live.send(
        *(
            click | {"request_id": f"{number}/{n}", "time": at + n + (0.5 if n % 5 else 9)}
            for n in range(clicks)
        )
    )


def group(users, clicks):
    """Of users with one impression each."""
    return tuple(Totals(users, users, clicks, users, clicks, clicks))


@pytest.fixture(scope="module")
def site(servers, tmp_path_factory, brisk):
    with ExitStack() as stack:
        tables = stack.enter_context(own_tables(servers))
        live = stack.enter_context(Live(tmp_path_factory.mktemp("site"), tables, SETTINGS))
        live.send(*({"type": "item", "item_id": f"i{n}"} for n in range(10)))
        live.send({"type": "item", "item_id": "gone", "removed": True}, {"type": "tag", "user_id": "u"})
        url, now = stack.enter_context(serving(live.config)), time.time()
        stop_worker = worker_on_thread(live)
        for number, (age, clicks) in enumerate(CLICKS_BY_AGE.items()):
            visit(live, number, now - age, clicks, size=3 if age == HOUR else 2)
        live.settled()
        stop_worker()
        with live.servers.database.write() as connection:
            for number in range(2, 9):
                add_period(connection, Period(number, now + number, str(number), {LONG: 0.8, "theirs": 0.2}))
            save_groups(connection, 8, Groups({"theirs": group(62, 10), LONG: group(247, 111)}))
        yield SimpleNamespace(live=live, url=url, now=now)


def cells(page, where):
    """The texts of a table's rows, without the headings."""
    return page.locator(f"{where} > table tr:has(td)").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def test_each_figure_is_that_of_the_spans_decisions(site, page):
    page.goto(site.url)
    for span in WORKED:
        page.get_by_role("button", name=span).click()
        check_decisions(site, page, span)


def check_decisions(site, page, span):
    visits, rate, clicks, short = WORKED[span]
    rewards = {
        "Reward rate": rate,
        "Impressions": str(200 * visits),
        "Reward": str(clicks),
        "Clicks": str(clicks),
    }
    coverage = {
        "Shown, of 10 items": f"{2 * visits} ({20 * visits}%)",
        "Slates": str(101 * visits),
        "Short": short,
        "Empty": f"{visits} (1%)",
    }

    def all_are_in():
        assert (tiles(page, "#rewards"), tiles(page, "#coverage")) == (rewards, coverage)
        return True

    wait_until(all_are_in, "the worked figures")
    expect(page.locator("#reward-chart .key")).to_have_text(f"{LONG} {rate}over the whole span")
    expect(page.locator("#delay-chart .key")).to_have_text(
        f"within the window {clicks * 4 // 5}late {clicks // 5}"
    )
    expect(page.locator("#late-share")).to_have_text("20% come after the window")
    assert cells(page, "#placements") == [
        ["home", str(200 * visits), str(clicks), f"{rate} ({INTERVALS[span]})"]
    ]

    view = page.request.get(f"{site.url}/api/overview?span={span}").json()
    midnight = view["span"]["since"] // DAY * DAY
    assert 0 <= view["span"]["since"] - (view["span"]["until"] - SPANS[span].seconds) < SPANS[span].width
    counted = sum(2 for age in CLICKS_BY_AGE for n in range(100) if site.now - age + n >= midnight)
    local = datetime.fromtimestamp(midnight, ZoneInfo("Asia/Kolkata"))
    expect(page.locator("#coverage small")).to_have_text(
        re.compile(rf"Half of the impressions since {local.day} \D+( \d+)?, 05:30:00 GMT\+5:30 went to")
    )
    assert view["coverage"]["concentration"]["impressions"] == counted
    # Around midnight a visit may be counted in part.
    if not counted % 200 and counted:
        expect(page.locator("#coverage small")).to_contain_text(CONCENTRATIONS[counted // 200])
    expect(page.locator("#rewards-cover")).to_have_text(re.compile(r"decisions since \d+ .*GMT\+5:30"))
    so_far, now = tiles(page, "#so-far"), tiles(page, "#now")
    assert int(so_far.pop("Late clicks")) == view["status"]["counts"]["late"] >= 180 // 5
    assert so_far == {"Outside slates": "0", "Duplicates": "0", "Orphan clicks": "0", "Dead letters": "1"}
    assert [now[name] for name in ("Lag, records", "Open slates", "Waiting clicks")] == ["0"] * 3


def test_the_samples_count_every_record_and_decision_and_ages_run_from_the_checkpoint(site, page):
    def is_counted():
        with site.live.servers.database.read() as connection:
            sample = samples_since(connection, 1, site.now - 60)[-1]
            saved_at = live_models(connection)[LONG].saved_at
        assert [sample.written[name] for name in ("requests", "decisions", "clicks", "tags")] == [
            404,
            404,
            180,
            1,
        ]
        assert (sample.handled["decide"], sample.handled["join"], sum(sample.latencies.values())) == (
            404,
            585,
            404,
        )
        policy = page.request.get(f"{site.url}/api/overview").json()["policies"][LONG]
        assert (
            sample.time - saved_at
            <= policy["checkpoint_age"]
            == policy["served_age"]
            <= time.time() - saved_at
        )
        return policy["impressions"] == 800

    wait_until(is_counted, "a sample of the whole")


def store_samples(database, now):
    """Of `STRETCHES`, with a click for every fourth request. Gives the last."""
    requests, latencies = 0, {}
    for (age, per_second, latency), (end, *_) in zip(
        [(10 * DAY, 0, 1), *STRETCHES], [*STRETCHES, (0,)], strict=True
    ):
        requests += per_second * (age - end)
        latencies = latencies | {BOUNDS.index(latency): per_second * (age - end)}
        written = {"requests": requests, "decisions": requests, "clicks": requests // 4, "tags": 0}
        lag, waited = (
            {"decide": 1200, "join": 34, "monitor": 5},
            {"decide": 12.0, "join": 0.25, "monitor": 1.5},
        )
        handled = {"decide": requests, "join": 2 * requests, "monitor": 0}
        sample = Sample(now - end, lag, waited, written, handled, latencies, 56)
        with database.write() as connection:
            for width, kept in KEPT.items():
                save_sample(connection, width, sample, kept)
    return sample


def test_lag_throughput_latency_and_ages_equal_a_worked_case_in_each_span(
    site, page, embedded_tables, tmp_path
):
    # A running loop has no exact speed. So the samples are worked out, and all from there to the page is real.
    now = (time.time() // HOUR + 1) * HOUR + 1800
    status = {
        "lag": 1234,
        "open_slates": 56,
        "waiting_clicks": 7,
        "counts": {"late": 1, "organic": 2, "duplicates": 3, "orphans": 4, "dead_letters": 5},
        "policies": {LONG: {"impressions": 8900, "version": "1.2"}},
        "paused": [],
        "actions": {},
        "unmatched_removals": 0,
    }
    lags = [Lag("decide", "requests", 0, 1000, 12), Lag("decide", "requests", 1, 200, 3)]
    pulses = [Pulse(f"host:{age}", ROLES, {}, {LONG: now - age}) for age in (45, 150)]
    with Live(tmp_path, embedded_tables, SETTINGS) as live:
        sample = store_samples(live.servers.database, now)
        trickle = MonitorState(
            impressions={LONG: 12_000}, clicks=501, silence=2000, silent_clicks=1, is_silent=True
        )
        look = Look(sample, status, lags, pulses, {LONG: now - 30}, trickle, [])
        views = {
            name: present(live.config, look, None) | past(live.servers, span, [], now)
            for name, span in SPANS.items()
        }
    page.route(
        "**/api/overview*",
        lambda route: route.fulfill(body=msgspec.json.encode(views[route.request.url.split("=")[1]])),
    )
    page.goto(site.url)

    for span, (age, requests, clicks, median, p99) in FLOWS.items():
        page.get_by_role("button", name=span).click()
        expect(page.locator("#flow-chart .key span")).to_have_text(
            [
                f"requests {requests}",
                f"decisions {requests}",
                f"clicks {clicks}",
                "tags 0",
                f"over the last {age}",
            ]
        )
        expect(page.locator("#latency-chart .key span")).to_have_text(
            [f"median {median}", f"p99 {p99}", f"over the last {age}"]
        )
        expect(page.locator("#lag-chart .key")).to_have_text(
            "decide 1.2Kjoin 34monitor 5at the latest sample"
        )
        expect(page.locator("#now-covers")).to_have_text("rates are over the last 10 s")
        assert tiles(page, "#now") == {
            "Lag, records": "1,234",
            "Decisions/s": "90",
            "Latency, p99": "2 ms",
            "Model age": "2.5 min",
            "Open slates": "56",
            "Waiting clicks": "7",
        }
    # Its last point is the ten minutes since the last hour's sample.
    plot = page.locator("#flow-chart .u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] - 1, "y": 20})
    expect(page.locator("#flow-chart .key span").first).to_have_text("requests 31")
    expect(page.locator("#keeping-up p")).to_have_text("1,234 records wait, the oldest for 12 s at decide.")
    expect(page.locator("#learning.bad p")).to_contain_text(
        "1 on the last 2,000 impressions, where 100 would be usual"
    )
    page.get_by_role("button", name="seconds").click()
    expect(page.locator("#lag-chart .key")).to_contain_text("decide 12 sjoin 250 msmonitor 1.5 s")
    assert [*tiles(page, "#so-far").values()] == ["1", "2", "3", "4", "5"]
    assert cells(page, "#stages") == [
        ["decide", "1,200", "12 s", "90", ""],
        ["join", "34", "250 ms", "180", ""],
        ["monitor", "5", "1.5 s", "0", ""],
    ]
    assert cells(page, "#stages details") == [
        ["decide", "requests", "0", "1,000", "12 s"],
        ["decide", "requests", "1", "200", "3 s"],
    ]
    assert cells(page, "#policies")[0] == [f"{LONG} uniform", "100%", "8,900", "30 s", "2.5 min"]


def test_the_reward_curve_and_its_band_are_drawn_at_the_worked_rates_and_intervals(site, page):
    def with_two_buckets(route):
        view, (seconds, width) = route.fetch().json(), SPANS[route.request.url.split("=")[1]]
        buckets = {
            int(site.now - seconds / part) // width * width: Bucket(
                sums={LONG: (impressions, clicks, clicks)}
            )
            for part, impressions, clicks in ((2, 200, 30), (4, 400, 110))
        }
        route.fulfill(body=msgspec.json.encode(view | {"rewards": reward_curves(buckets, width)}))

    page.route("**/api/overview*", with_two_buckets)
    page.route(
        "**/uPlot.iife.min.js",
        lambda route: route.fulfill(
            body=route.fetch().text()
            + """;uPlot = new Proxy(uPlot, {construct: (Plot, given) => {
              const plot = new Plot(...given);
              return (plot.root.plot = plot);
            }});"""
        ),
    )
    page.goto(site.url)
    for span, (_, rate, *_) in WORKED.items():
        page.get_by_role("button", name=span).click()
        expect(page.locator("#reward-chart .key")).to_contain_text(f"{LONG} {rate}over")
        drawn = page.locator("#reward-chart .uplot").evaluate(
            "({plot}) => [1, ...plot.bands[0].series].map((at) => plot.data[at].filter((y) => y != null))"
        )
        rates, highs, lows = ([round(y, 3) for y in series] for series in drawn)
        assert (rates, lows, highs) == ([0.15, 0.275], [0.107, 0.233], [0.206, 0.321])
    page.unroute_all(behavior="ignoreErrors")


def test_a_young_installations_month_has_dates_and_its_decisions(site, page):
    page.add_init_script(
        """window.painted = new Set();
        const paint = CanvasRenderingContext2D.prototype.fillText;
        CanvasRenderingContext2D.prototype.fillText = function (text, ...where) {
          if (this.canvas.closest("#lag-chart")) painted.add(text);
          paint.call(this, text, ...where);
        };"""
    )
    page.goto(f"{site.url}/#spans=30d")
    expect(page.locator("#latency-chart .empty")).to_be_hidden()
    painted = wait_until(lambda: page.evaluate("[...painted]"), "the axis")
    assert len([label for label in painted if re.fullmatch(r"\d+ [A-Z][a-z]+", label)]) >= 3
    assert "GMT+5:30" in painted
    assert not [label for label in painted if re.match(r"\d\d:\d\d|\d{4}$", label)]


def test_a_span_says_that_it_is_loading_and_keeps_none_of_anothers_figures(site, page):
    page.goto(site.url)
    expect(page.locator("#rewards dd")).to_have_count(4)
    held = []
    page.route("**/api/overview?span=3h", lambda route: held.append(route))
    page.get_by_role("button", name="3h").click()
    for part in ("#rewards", "#coverage", "#letters", "#reward-chart .empty"):
        expect(page.locator(part)).to_have_text("Loading…")


def test_a_lift_without_an_interval_is_still_a_percentage_and_every_test_is_listed(site, page):
    page.goto(site.url)
    cell = page.locator("#experiments > section tr").last.locator("td")
    expect(cell.nth(5)).to_have_text("0.449")
    assert page.locator("#experiments > section tr").nth(1).locator("td").nth(5).inner_text() == "0.161"
    by_heading = {each.get_attribute("data-heading"): each.inner_text() for each in cell.all()}
    assert [by_heading[name] for name in ("Share", "Users", "Impressions")] == ["80%", "247 (79.9%)", "247"]
    assert by_heading["Lift"] == "+178.6% (no interval yet)"
    # 309 impressions put the boundary at 15.60 standard errors, of √(0.003843 + 0.001015) each.
    assert by_heading["Difference in rate"].strip() == "+0.288 (-0.799 to +1.38)"
    page.get_by_text("6 earlier A/B tests").click()
    expect(page.locator("#experiments section:visible")).to_have_count(7)


def test_on_a_phone_all_fits_and_a_refresh_keeps_the_focus(site, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(site.url)
    verdict = page.locator("#experiments > section [data-heading=Verdict] .state")
    expect(verdict).to_be_visible()
    expect(page.locator("#letters td.prose")).to_be_visible()
    assert verdict.bounding_box()["x"] + verdict.bounding_box()["width"] <= 360
    assert page.locator("#letters td.prose").bounding_box()["width"] > 280
    assert fits_its_width(page)
    assert page.evaluate(
        "[...document.querySelectorAll('.card > div')].every((e) => e.scrollWidth <= e.clientWidth)"
    )

    # The stages' table is different at each refresh.
    def changed(route):
        view = route.fetch().json()
        view["stages"]["join"]["records"] = view["partitions"][0]["records"] = len(refreshes) + 1
        refreshes.append(route.fulfill(json=view))

    refreshes = []
    page.get_by_text("By partition").press("Enter")
    page.route("**/api/overview*", changed)
    expect(page.locator("#stages details td[data-heading=Records]").first).to_have_text(re.compile("^[2-9]"))
    expect(page.get_by_text("By partition")).to_be_focused()
    expect(page.locator("#stages details table")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
