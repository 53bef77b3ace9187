"""Replays of one history that workers learned live, through a kill and rebalances."""

import json
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa
from confluent_kafka.admin import AdminClient

from infra.store.models import load_model
from infra.store.snapshots import snapshots
from infra.store.tables import metadata
from schemas.errors import UserError
from schemas.records import Record
from streams.log.reader import log_span
from streams.offline.replay.run import Plan, replay_files, replay_topics
from streams.settings import check_config
from tests.support.history import HOUR, SETTINGS, SLATE, Shop, at, totals, wait_learned
from tests.support.live import Live, merged
from tests.support.servers import own_tables
from tests.support.waiting import wait_until

POLICIES = {"policies": {"main": {"kind": "o3ers"}, "linear": {"kind": "linucb", "share": 0}}}
OFTEN = {"worker": {"snapshot_every": "1s"}}
VISITS = 180


@pytest.fixture(scope="module")
def past(servers, tmp_path_factory):
    shop = Shop()
    with (
        own_tables(servers) as tables,
        Live(tmp_path_factory.mktemp("past"), tables, SETTINGS, POLICIES, OFTEN) as live,
    ):
        first, second = live.start_worker(), live.start_worker("--roles", "join,learn")
        live.send(*shop.catalogue())
        live.caught_up()
        live.send(*shop.more(60))
        live.wait_for(lambda status: status["policies"]["main"]["impressions"], "learning to begin")
        live.wait_ready(second)
        live.send(*shop.more(60))
        second.kill()
        live.send(*shop.more(60), shop.silence())
        wait_learned(live, "linear", VISITS * SLATE, len(shop.clicks))
        with live.servers.database.read() as connection:
            wait_until(lambda: snapshots(connection), "a scheduled snapshot")
        live.stop_worker(first)
        live.shop = shop
        yield live


def replayed(live, **options):
    return replay_topics(live.servers, Plan(**options))["policies"]["linear"]


def live_state(live):
    with live.servers.database.read() as connection:
        rows = {name: set(connection.execute(sa.select(table))) for name, table in metadata.tables.items()}
    admin = AdminClient({"bootstrap.servers": live.config.kafka.bootstrap})
    groups = {each.group_id for each in admin.list_consumer_groups().result().valid}
    return (
        rows,
        log_span(live.servers),
        {each for each in groups if each.startswith(live.config.kafka.prefix)},
    )


def test_replay_gives_the_live_checksums_and_touches_nothing(past):
    before = live_state(past)
    result = past.run("replay", "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["policies"] == past.status()["policies"]
    assert report["matches_live"] == {"main": True, "linear": True}
    assert "Replaying the log" in result.stderr
    replayed(past, window=60.0)
    assert live_state(past) == before


def test_snapshots_taken_while_it_learned_are_whole(past):
    with past.servers.database.read() as connection:
        kept = snapshots(connection)
        assert [load_model(connection, each).checksum for each in kept] == [each.checksum for each in kept]


def test_times_choose_decisions(past):
    def expected(visits):
        return len(visits) * SLATE, sum(visit in visits for visit, _ in past.shop.clicks)

    assert totals(replayed(past, since=at(100))) == expected(range(100, VISITS))
    skips = ((at(10), at(30)), (at(20), at(50)))
    assert totals(replayed(past, skips=skips)) == expected([*range(10), *range(50, VISITS)])


def test_until_gives_what_was_known_then(past):
    until = at(100) + 1
    clicks = [(visit, delay) for visit, delay in past.shop.clicks if at(visit) + delay < until]
    closed = [visit for visit in range(VISITS) if at(visit) + HOUR < until]
    early_clicks = sum(visit not in closed for visit, _ in clicks)
    assert totals(replayed(past, until=until)) == (len(closed) * SLATE + early_clicks, len(clicks))


def test_offsets_split_the_log_in_two(past):
    end = log_span(past.servers)[1]
    parts = [
        (totals(replayed(past, until_offset=cut)), totals(replayed(past, since_offset=cut)))
        for cut in (end // 2, end - 2)
    ]
    assert all(tuple(np.add(*pair)) == (VISITS * SLATE, len(past.shop.clicks)) for pair in parts)
    assert any(0 < before[0] < VISITS * SLATE for before, _ in parts)


@pytest.mark.parametrize(("window", "late"), [(60, 0), (1000, 1000), (3 * HOUR, 0)])
def test_joining_again_counts_the_clicks_that_the_new_window_takes(past, window, late):
    taken = sum(delay <= window + late for _, delay in past.shop.clicks)
    assert totals(replayed(past, window=window, late=late)) == (VISITS * SLATE, taken)


def test_a_new_kind_learns_all_past_outcomes(past):
    config = check_config(merged(past.tables, {"policies": {"counts": {"kind": "ucb1", "share": 0}}}))
    report = replay_topics(replace(past.servers, config=config), Plan(policies=("counts",)))
    assert totals(report["policies"]["counts"]) == (VISITS * SLATE, len(past.shop.clicks))


def test_exported_files_give_what_the_topics_gave(past):
    lines = past.run(
        "tail", "clicks", "decisions", "tags", "outcomes", "items", "users", "--to-end", "--trace"
    )
    records = [Record("export", None, n, line.encode()) for n, line in enumerate(lines.stdout.splitlines())]
    report = replay_files(past.config, Plan(), records)
    assert (totals(report["policies"]["main"]), report["left_out"]) == (
        totals(past.status()["policies"]["main"]),
        0,
    )
    with pytest.raises(UserError, match="might be learned twice"):
        replay_files(past.config, Plan(into="linear"), records)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"into": "linear", "window": 60, "until": at(5)}, "only go live from the present"),
        ({"window": 60, "since_offset": 3}, "offsets are the log's"),
        ({"into": "other"}, "say with --policy"),
        ({"into": "two words"}, "cannot name a policy"),
        ({"policies": ("lineer",)}, "did you mean 'linear'"),
        ({"since": 2, "until": 1}, "earlier than --until"),
    ],
)
def test_what_cannot_be_exact_is_refused(past, options, message):
    with pytest.raises(UserError, match=message):
        replay_topics(past.servers, Plan(**options))
