"""Processes whose files differ all go by the settings in the database, and say so."""

import json
import logging

import pytest

from policy.assignment import assign
from streams.admin.init import initialize
from streams.admin.shared_settings import SettingsWatch
from streams.settings import check_config
from tests.support.gateway import rank
from tests.support.history import worker_on_thread
from tests.support.live import Live
from tests.support.waiting import wait_until
from tests.support.web import get, serving

USERS = [f"u{number}" for number in range(40)]
EVEN, UNEVEN = {"a": 0.5, "b": 0.5}, {"a": 0.2, "b": 0.8}


def split(shares):
    return {"policies": {name: {"kind": "uniform", "share": share} for name, share in shares.items()}}


def with_shares(live, shares):
    return check_config(live.tables | split(shares))


def expected(shares):
    return [assign(user, shares, "slateloop") for user in USERS]


def previewed(url):
    return [json.loads(get(f"{url}/api/slate?user={user}")[1])["assigned"] for user in USERS]


def served(url, round):
    return [rank(url, f"{round}-{user}", user_id=user, candidates=["x"])["policy"] for user in USERS]


def told_of_differences(url):
    """The overview, once it says that the server follows the database."""

    def told():
        view = json.loads(get(f"{url}/api/overview")[1])
        return any("(serve) follows the database" in notice for notice in view["notices"]) and view

    return wait_until(told, "the notice")


def test_the_gateway_serves_the_workers_split_whichever_restarts(real_tables, tmp_path):
    assert expected(EVEN) != expected(UNEVEN)
    with Live(tmp_path, real_tables, split(EVEN)) as live:
        with serving(live.config) as url:
            assert served(url, 1) == expected(EVEN)
            live.config = with_shares(live, UNEVEN)
            worker_on_thread(live, ["decide"])
            wait_until(lambda: previewed(url) == expected(UNEVEN), "the gateway to follow")
            assert served(url, 2) == expected(UNEVEN)
            told_of_differences(url)

        with serving(with_shares(live, {"a": 1.0, "b": 0.0})) as url:
            assert served(url, 3) == expected(UNEVEN)
            view = told_of_differences(url)
            for shown in (view["policies"], view["experiments"][0]["policies"]):
                assert {name: each["share"] for name, each in shown.items()} == UNEVEN
            assert "slateloop_settings_differ 1.0" in get(f"{url}/metrics")[1]


def test_two_workers_with_different_rewards_both_give_the_later_ones(real_tables, tmp_path, caplog):
    tables = {"kafka": {"partitions": 2}, "policies": {"main": {"kind": "ucb1"}}}
    with Live(tmp_path, real_tables, tables, {"join": {"window": "1s", "rewards": {"buy": 1}}}) as live:
        worker_on_thread(live, ["join", "learn"])
        live.config = check_config(live.tables | {"join": {"window": "1s", "rewards": {"buy": 100}}})
        worker_on_thread(live, ["join"])
        wait_until(lambda: 'join.rewards: {"buy": 100.0} in the database' in caplog.text, "the warning")
        for user in USERS:
            decision = {"type": "decision", "request_id": user, "items": ["x"]}
            click = {"type": "click", "request_id": user, "item_id": "x", "action": "buy"}
            live.send(decision, click, key=lambda event: event["request_id"])
        assert live.settled()["policies"]["main"]["reward"] == 100 * len(USERS)


@pytest.mark.parametrize("decides", [True, False])
def test_a_process_says_that_it_lacks_a_policy_with_a_share(embedded_tables, tmp_path, caplog, decides):
    with Live(tmp_path, embedded_tables, split({"a": 1.0})) as live:
        watch = SettingsWatch(live.servers.database, live.config, decides=decides)
        assert not watch.differences
        initialize(with_shares(live, EVEN))
        watch.refresh()
    assert "shares" in watch.differences[0]
    assert any("cannot serve b" in each for each in watch.differences) == decides
    assert any(each.levelno == logging.ERROR for each in caplog.records) == decides


def test_every_shared_setting_comes_back_from_the_database_as_it_was(embedded_tables, tmp_path):
    tables = {
        "slate": {"cooldown": "forever", "shown_cooldown": "1m"},
        "placements": {"kids": {"cooldown": "forever", "item_filter": {"rating": "G"}}},
        "join": {"window": "3m", "rule": "last", "rewards": {"buy": 5}},
    }
    with Live(tmp_path, embedded_tables, tables) as live:
        watch = SettingsWatch(live.servers.database, live.config, decides=True)
    assert (watch.config, watch.differences) == (live.config, [])
