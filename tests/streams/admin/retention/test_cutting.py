"""What holds the log, with a clock of the test's own and models that are moved by hand."""

import json
import math
import time
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
from msgspec import structs
from typer.testing import CliRunner

from infra.kafka.cluster import Cluster
from infra.store.catalog import save_erasures
from infra.store.commits import mark_published
from infra.store.dead_letters import count_dead_letters, save_dead_letters
from infra.store.erasures import erasure_times
from infra.store.models import live_models
from infra.store.monitoring.rewards import read_state, save_state
from infra.store.offsets import move_progress
from infra.store.retention import LogCut, no_cuts, read_retention
from infra.store.snapshots import overwrite, snapshots
from policy.model import Model
from schemas.errors import UserError
from schemas.log import LOG_FORMAT, LogRecord, encode
from schemas.records import Record, Rejection
from schemas.times import parse_time
from streams.admin import model_control
from streams.admin.init import initialize
from streams.admin.retention import purging
from streams.admin.retention.cutting import cut
from streams.admin.retention.report import retention_status
from streams.admin.retention.settings import store_retention
from streams.cli import model, purge
from streams.log.reader import log_span
from streams.models.generations import install
from streams.models.snapshots import SnapshotScheduler, take_snapshot
from streams.runtime.sequencer import Sequencer
from streams.settings import check_config
from tests.support.history import reconfigure
from tests.support.live import Live, merged
from tests.support.waiting import wait_until

HOUR = 3600
TABLES = {
    "kafka": {"partitions": 1},
    "retention": {"history": "3h"},
    "worker": {"snapshot_every": 0},
    "policies": {"main": {"kind": "ucb1"}, "other": {"kind": "ucb1", "share": 0}},
}


class Hours:
    """Each hour the log gains one record, so the offset at which it begins counts the hours that were cut."""

    def __init__(self, live):
        self.live, self.database = live, live.servers.database
        self.began, self.hour = time.time(), 0

    def run(self, hours, learning=("main", "other")):
        for _ in range(hours):
            self.hour += 1
            self.live.send_bytes("log", encode(LogRecord(LOG_FORMAT, self.hour, [])))
            with self.database.write() as connection:
                mark_published(connection, 0, self.hour)
                for name in learning:
                    moved = replace(live_models(connection)[name], sequence=self.hour, next_offset=self.hour)
                    overwrite(connection, moved)
            for name in learning:
                SnapshotScheduler(self.database, self.live.config.worker, name).keep()
            cut(self.live.servers, self.began + self.hour * HOUR + self.hour)
        return log_span(self.live.servers)[0]

    def model(self, name="main"):
        return model_control.live_model(self.live.servers, name)

    def command(self, *arguments):
        app = {"model": model, "purge": purge}[arguments[0]].app
        return CliRunner().invoke(app, [*arguments, "--config", str(self.live.config_file)])

    def status(self):
        return retention_status(self.live.servers)[0]


@pytest.fixture
def hours(real_tables, tmp_path):
    with Live(tmp_path, real_tables, TABLES) as live:
        yield Hours(live)


def test_the_log_is_cut_as_far_as_snapshots_learners_and_backups_allow(hours):
    servers = hours.live.servers
    assert hours.run(4) == 0  # no snapshot stands in yet
    assert hours.run(1) == 2
    pinned = take_snapshot(hours.database, hours.model(), "by hand", pinned=True)
    assert hours.run(5) == 5
    with hours.database.write() as connection:
        save_erasures(connection, {"u": 0.0}, 9)
    assert hours.status()["erasures"] == {
        "pending": 1,
        "complete_by": None,
        "waits_for": [f"snapshot {pinned.id} of main (`slateloop model delete {pinned.id}`)"],
    }
    model_control.delete_snapshot(servers, pinned.id)
    promised = parse_time(hours.status()["erasures"]["complete_by"])
    assert promised == pytest.approx(hours.began + 12 * HOUR, abs=200)
    with no_cuts(hours.database):
        assert hours.run(1) == 5
    assert hours.status()["erasures"]["pending"] == 1
    assert (hours.run(1), hours.status()["erasures"]["pending"]) == (9, 0)
    with hours.database.read() as connection:
        assert min(each.sequence for each in snapshots(connection)) >= 9

    # The worker that cuts need not know the policy that has stopped.
    hours.live.tables["policies"].pop("other")
    reconfigure(hours.live)
    assert hours.run(5, learning=["main"]) <= 12
    # Until they are older than the history, backups from that time need what it had not learned.
    assert (hours.run(3), hours.run(1)) == (12, 18)

    with hours.database.write() as connection:
        save_state(connection, structs.replace(read_state(connection), sequence=19, next_offset=19))
    assert hours.run(3) == 19
    purging.purge_monitor(servers)
    assert hours.run(1) > 19
    with pytest.raises(LogCut, match="retention has cut the log"):
        live = hours.model()
        install(hours.database, Model(live.model_spec), replace(live, sequence=18, next_offset=18), live)


def test_a_rollback_holds_the_log_for_backups_taken_while_it_catches_up(hours):
    hours.run(5)
    kept = take_snapshot(hours.database, hours.model(), "by hand")
    assert hours.run(2) == 4
    model_control.roll_back(hours.live.servers, "main", kept.id, None)
    assert (hours.run(4), hours.run(1)) == (5, 9)
    with pytest.raises(UserError, match="would lose all that was learned before the cut"):
        model_control.roll_back(hours.live.servers, "main", None, -1.0)
    take_snapshot(hours.database, hours.model(), "#" * 40)
    assert hours.command("model", "list").stdout.count("#") == 40


def test_an_erasure_waits_for_decisions_that_the_join_had_not_read_and_can_then_be_forgotten(hours):
    live = hours.live

    def forgotten(age):
        return json.loads(hours.command("purge", "erasures", "--older-than", age, "--json").stdout)["purged"]

    live.send({"type": "decision", "request_id": "r", "user_id": "ann", "items": ["i0"]})
    with hours.database.write() as connection:
        save_erasures(connection, {"ann": time.time() - 2 * HOUR}, 1)
    assert hours.run(5) == 2
    assert (hours.status()["erasures"]["pending"], len(live.records("decisions")), forgotten("1h")) == (
        1,
        1,
        0,
    )
    with hours.database.write() as connection:
        move_progress(connection, "join", live.servers.partitions("decisions")[0], 1)
    hours.run(4)
    assert (hours.status()["erasures"]["pending"], live.records("decisions")) == (0, [])
    assert hours.command("purge", "erasures").exit_code == 2
    assert (forgotten("3h"), forgotten("1h")) == (0, 1)
    with hours.database.read() as connection:
        assert erasure_times(connection, ["ann"]) == {}


def test_a_policy_whose_purge_was_interrupted_no_longer_holds_the_log(hours, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    hours.run(5)
    hours.live.tables["policies"].pop("other")
    reconfigure(hours.live)
    monkeypatch.setattr(purging, "discard", interrupt)
    with pytest.raises(KeyboardInterrupt):
        purging.purge_policy(hours.live.servers, "other")
    assert hours.run(5, learning=["main"]) > 5


def test_a_backup_from_before_the_cut_is_refused_with_a_way_out(hours):
    live = hours.live
    hours.run(6)
    with hours.database.write() as connection:
        mark_published(connection, 0, 1)
    with pytest.raises(UserError, match="retention has cut the log since"):
        Sequencer(live.servers, []).reconcile()
    for accept_topics in (False, True):
        with pytest.raises(UserError, match="restore a later backup, or delete that topic"):
            initialize(live.config, accept_topics=accept_topics)
    live.servers.cluster.delete_topics(live.servers.topics("log"))
    wait_until(lambda: live.servers.log[0] not in live.servers.cluster.partition_counts(), "the log to go")
    initialize(live.config, accept_topics=True)
    reconfigure(live, {"policies": {"new": {"kind": "ucb1", "share": 0}}})
    initialize(live.config)
    assert (hours.model().next_offset, hours.model("new").next_offset) == (0, 0)


def test_dead_letters_go_after_their_own_time(hours):
    reconfigure(hours.live, {"retention": {"history": "forever", "dead_letters": "90m"}})
    initialize(hours.live.config)
    with hours.database.write() as connection:
        save_dead_letters(connection, [Rejection(Record("clicks", 0, 0, b"{"), "not JSON")])
    hours.live.send_bytes("dead-letters", b"{}", key="id")
    for left in (1, 0):
        assert hours.run(1) == 0
        with hours.database.read() as connection:
            assert count_dead_letters(connection) == len(hours.live.records("dead-letters")) == left


def test_where_kafka_refuses_to_cut_the_erasure_waits_and_status_says_why(real_tables, tmp_path):
    config = check_config(real_tables)
    Cluster(config.kafka).create_topic(config.kafka.topic("outcomes"), 1, {"cleanup.policy": "compact"})
    with Live(tmp_path, real_tables, TABLES) as live:
        hours = Hours(live)
        live.send_bytes("outcomes", b"{}", key="r")
        with hours.database.write() as connection:
            save_erasures(connection, {"u": 0.0}, 1)
        hours.run(5)
        status, [warning] = retention_status(live.servers)
    assert status["erasures"] == {
        "pending": 1,
        "complete_by": None,
        "waits_for": ["Kafka to delete old records"],
    }
    assert warning.startswith("Old records stay in their topics: Kafka at")


def test_a_slow_snapshot_does_not_put_off_the_next_for_longer_than_the_history(
    embedded_tables, tmp_path, monkeypatch
):
    with Live(tmp_path, embedded_tables, TABLES) as live:
        # Each look at this clock takes an hour, and so does a round.
        clock, rounds = count(0, HOUR), []
        slow = SimpleNamespace(time=time.time, monotonic=clock.__next__)
        monkeypatch.setattr("streams.models.snapshots.time", slow)
        scheduler = SnapshotScheduler(live.servers.database, live.config.worker, "main")
        keep = scheduler.keep
        monkeypatch.setattr(scheduler, "keep", lambda: (keep(), rounds.append(next(clock))))
        wait_until(lambda: scheduler.poll() or len(rounds) > 1, "a second round")
        assert rounds[1] - rounds[0] < 10 * HOUR


def test_a_worker_with_an_old_file_never_shortens_the_history(embedded_tables, tmp_path, caplog):
    with Live(tmp_path, embedded_tables, {"policies": TABLES["policies"]}) as live:

        def in_force(by, **keys):
            config = check_config(merged(live.tables, {"retention": keys}))
            store_retention(live.servers.database, config.retention, may_shorten=by == "init")
            with live.servers.database.read() as connection:
                return read_retention(connection).history / HOUR

        assert in_force("worker") == 30 * 24
        assert [in_force("worker", history=each) for each in ("5h", "9h", "5h")] == [5, 9, 9]
        assert "retention.history is 9h in the database, and 5h in this file" in caplog.text
        assert (in_force("init"), in_force("init", history="5h")) == (9, 5)
        assert in_force("worker", history="forever") == math.inf
        with pytest.raises(UserError, match=r'retention.history.*write "forever"'):
            in_force("init", history=0)
