"""An A/B test against a platform's own ranker, with one worker and two servers, and all that they report."""

import json
import re
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

import infra
from policy.assignment import assign
from tests.support.live import COMMAND, Live
from tests.support.servers import own_tables
from tests.support.waiting import wait_until
from tests.support.web import get, serving

SHARES = {"ours": 0.5, "theirs": 0.5}
SETTINGS = {
    "join": {"window": "1s"},
    "slate": {"size": 2, "candidates": 2},
    "policies": {
        "ours": {"kind": "uniform", "share": 0.5, "learn_from": "own"},
        "theirs": {"kind": "external", "share": 0.5},
        "shadow": {"kind": "uniform", "share": 0},
        "aloof": {"kind": "uniform", "share": 0, "learn_from": "own"},
    },
}
USERS = {
    name: [f"u{n}" for n in range(140) if assign(f"u{n}", SHARES, "slateloop") == name] for name in SHARES
}
VISITS, SIZE = 4, 2
FILES = Path(infra.__file__).with_name("monitoring")


def clicks_of(policy):
    """Users click on every second of our slates, and on every fourth of theirs."""
    every = {"ours": 2, "theirs": 4}[policy]
    return [(user, visit) for user in USERS[policy] for visit in range(0, VISITS, every)]


@pytest.fixture(scope="module")
def site(servers, tmp_path_factory):
    with ExitStack() as stack:
        live = stack.enter_context(
            Live(tmp_path_factory.mktemp("site"), stack.enter_context(own_tables(servers)), SETTINGS)
        )
        worker = live.wait_ready(live.start_worker("--log-format", "json", "--metrics-port", "0"))
        urls = [stack.enter_context(serving(live.config)) for _ in range(2)]
        start = time.time() - 3600
        live.send(*({"type": "item", "item_id": f"i{n}"} for n in range(101)))
        visits = [(user, visit) for visit in range(VISITS) for users in USERS.values() for user in users]
        live.send(
            *(
                {"type": "request", "request_id": f"{u}/{n}", "user_id": u, "time": start + n}
                for u, n in visits
            )
        )
        live.caught_up()
        answers = {each["request_id"]: each for each in live.read("decisions")}
        shown = {
            key: [item["item_id"] for item in each["items"]] or ["i0", "i1"] for key, each in answers.items()
        }
        live.send(
            *(
                {key: each[key] for key in ("type", "request_id", "user_id", "time")}
                | {"items": [{"item_id": item_id} for item_id in shown[each["request_id"]]]}
                for each in answers.values()
                if each.get("external")
            ),
            *(
                {
                    "type": "click",
                    "request_id": f"{u}/{n}",
                    "item_id": shown[f"{u}/{n}"][0],
                    "time": start + n + 0.5,
                }
                for policy in SHARES
                for u, n in clicks_of(policy)
            ),
        )
        live.settled()

        def counted():
            [report] = json.loads(get(f"{urls[0]}/api/overview")[1])["experiments"]
            return sum(each["reward"] for each in report["policies"].values()) >= sum(
                map(len, map(clicks_of, SHARES))
            )

        wait_until(counted, "the monitor to count the clicks")
        probes = re.search(r"Metrics are at (\S+)/metrics", worker.log.read_text())[1]
        yield SimpleNamespace(live=live, worker=worker, urls=urls, probes=probes, answers=answers)


def earned(*policies):
    return sum(len(USERS[each]) * VISITS * SIZE for each in policies), sum(
        len(clicks_of(each)) for each in policies
    )


def samples(url):
    families = text_string_to_metric_families(get(f"{url}/metrics")[1])
    return [sample for family in families for sample in family.samples]


def test_an_external_policys_requests_are_answered_as_not_ours(site):
    for name, users in USERS.items():
        answers = [site.answers[f"{user}/{visit}"] for user in users for visit in range(VISITS)]
        assert {(each["policy"], each.get("external", False), len(each["items"])) for each in answers} == {
            (name, True, 0) if name == "theirs" else (name, False, SIZE)
        }


def test_policies_learn_from_all_traffic_or_from_their_own(site):
    learned = {
        name: (each["impressions"], each["reward"]) for name, each in site.live.status()["policies"].items()
    }
    assert (learned["ours"], learned["shadow"], learned["aloof"]) == (
        earned("ours"),
        earned("ours", "theirs"),
        (0, 0),
    )


def test_the_platforms_ranker_is_the_control_and_each_outcome_counts_once(site):
    def report():
        [report] = json.loads(site.live.run("status", "--json").stdout)["experiments"]
        return None if report["uncounted_records"] else report

    found = wait_until(report, "the monitor to catch up")
    assert (found["control"], found["sample_ratio"]["mismatch"], found["stray_impressions"]) == (
        "theirs",
        False,
        0,
    )
    for name, each in found["policies"].items():
        assert (each["users"], each["impressions"], each["reward"]) == (len(USERS[name]), *earned(name))
    assert (found["policies"]["ours"]["verdict"], found["policies"]["ours"]["lift"]["value"]) == (
        "better",
        pytest.approx(1.0),
    )


def test_every_metric_that_the_alerts_and_grafana_name_exists(site):
    given = {
        (each.name, label)
        for url in (site.probes, site.urls[0])
        for each in samples(url)
        for label in [None, *each.labels]
    }
    text = "".join((FILES / name).read_text() for name in ("alerts.yml", "grafana/slateloop.json"))
    named = re.findall(r"(slateloop_\w+)(?:\{(\w+))?", text)
    assert len(named) > 30
    assert {(name, label or None) for name, label in named} <= given
    grouped_by = {label for labels in re.findall(r" by \(([^)]+)\)", text) for label in labels.split(", ")}
    # Prometheus itself adds the job.
    assert grouped_by - {"job"} <= {label for _, label in given}


def test_a_worker_gives_its_health_and_its_decisions_and_logs_json(site):
    code, health = get(f"{site.probes}/healthz")
    assert (code, json.loads(health)["agents"]["learn.shadow"]) == (200, "working")
    counts = {
        each.labels["policy"]: each.value
        for each in samples(site.probes)
        if each.name.endswith("latency_seconds_count")
    }
    assert counts == {"shadow": 0, "aloof": 0} | {name: VISITS * len(users) for name, users in USERS.items()}
    lines = [json.loads(line) for line in site.worker.log.read_text().splitlines()]
    assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
    assert any(line["message"].startswith("The worker is ready") for line in lines)


def test_the_dashboard_says_that_the_pool_dwarfs_the_sample(site):
    def notices():
        return json.loads(get(f"{site.urls[1]}/api/overview")[1])["notices"]

    assert "The pool has 101 items and a request samples only 2" in wait_until(notices, "a heartbeat")[0]


def test_the_stages_keep_their_order_whichever_learner_saved_last(site):
    stages = json.loads(get(f"{site.urls[0]}/api/overview")[1])["stages"]
    learners = ["learn.aloof", "learn.ours", "learn.shadow", "learn.theirs"]
    assert [*stages] == ["featurize", "decide", "join", *learners, "monitor"]


def test_status_watch_repeats_the_essentials_until_ctrl_c(site):
    command = [*COMMAND, "status", "--watch", "--config", site.live.config_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        seen = ""
        try:
            while seen.count("A/B test since") < 2:
                seen += watching.stdout.readline() or pytest.fail(seen)
        finally:
            watching.send_signal(signal.SIGINT)
            watching.communicate()
    assert watching.returncode == 0
    assert "Keeping up. Nothing waits." in seen
    assert re.search(r"ours +50% +\d+ +0\.2500 +\+100\.0%", seen)
