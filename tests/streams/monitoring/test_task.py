"""The monitor's counting, fed by hand-made log records."""

import time

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from infra.kafka.task import Batch, Reposition
from infra.store.monitoring import tables
from infra.store.monitoring.rewards import read_state
from policy.assignment import assign
from schemas.joining import session_key
from schemas.log import LOG_FORMAT, LogRecord, Observation, Step, User, Watermarks, encode
from schemas.records import Record
from streams.admin.shared_settings import store_split
from streams.monitoring.experiments import experiment_reports
from streams.monitoring.history import SPANS
from streams.monitoring.overview import past
from streams.monitoring.report import status_report
from streams.monitoring.task import MonitorTask
from streams.settings import check_config
from tests.support.live import Live

T = 1_600_000_000
SHARES = {"a": 0.5, "b": 0.5}
SETTINGS = {
    "join": {"window": 60, "late": 600},
    "policies": {name: {"kind": "uniform", "share": share} for name, share in SHARES.items()},
}
IN_A, IN_B = (
    [f"u{n}" for n in range(400) if assign(f"u{n}", SHARES, "slateloop") == name] for name in SHARES
)


def outcome(kind, user_id, decided_at, *, items=1, delay=60, request_id="r", policy=None):
    policy = policy or assign(user_id or request_id, SHARES, "slateloop")
    rewards = [float(kind != "timeout")] * items
    return Observation(
        request_id, user_id, policy, kind, decided_at + delay, decided_at, ["i"] * items, [1] * items, rewards
    )


class Log:
    def __init__(self, live):
        self.live, self.offset, self.sequence = live, 0, 0
        store_split(live.servers.database, live.config)
        self.reader = self.another_reader()

    def another_reader(self):
        reader = MonitorTask(self.live.servers)
        self.started_at = reader.start({self.live.servers.log: None})[self.live.servers.log]
        return reader

    def batch(self, clock, *entries):
        self.sequence += 1
        step = Step("join", 0, watermarks=Watermarks(clock, clock))
        return self.batch_of(encode(LogRecord(LOG_FORMAT, self.sequence, list(entries), step)))

    def batch_of(self, value):
        self.live.send_bytes("log", value)
        self.offset += 1
        record = Record(*self.live.servers.log, self.offset - 1, value)
        return Batch([record], {self.live.servers.log: (self.offset - 1, self.offset)})

    def add(self, clock, *entries):
        self.reader.handle(self.batch(clock, *entries))

    def read(self, query):
        with self.live.servers.database.read() as connection:
            return query(connection)

    def rows(self, table):
        return self.read(lambda connection: connection.execute(sa.select(table)).all())

    def reports(self):
        return self.read(lambda connection: experiment_reports(connection, self.live.config))

    def groups(self, period=0):
        policies = self.reports()[period]["policies"]
        return {name: (each["users"], each["impressions"], each["reward"]) for name, each in policies.items()}


@pytest.fixture
def log(any_tables, tmp_path):
    with Live(tmp_path, any_tables, SETTINGS) as live:
        yield Log(live)


def test_a_click_counts_when_its_window_closes_and_a_late_one_at_its_decisions_time(log):
    def charts():
        return past(log.live.servers, SPANS["15m"])

    log.add(T + 5, outcome("click", IN_A[0], T, delay=5))
    assert charts()["rewards"]["policies"] == {}
    assert log.groups()["a"] == (0, 0, 0)
    # The clock has passed the second window too, but the join has yet to close it.
    log.add(T + 70, outcome("click", IN_A[1], T + 1, delay=5), outcome("timeout", IN_A[0], T, items=3))
    assert (charts()["rewards"]["times"], charts()["rewards"]["last"]) == ([T], 0.25)
    log.add(T + 200, outcome("correction", IN_A[0], T, delay=200))
    # A slate of one that was clicked has no timeout, and closes by the clock alone.
    assert [point.value for point in charts()["rewards"]["policies"]["a"]] == [0.5, 1]
    delays = charts()["delays"]
    assert (delays["clicks"], delays["late"]) == (3, 1)
    assert [(each["from"], each["clicks"]) for each in delays["bins"]] == [
        (4, 2),
        (pytest.approx(181.02, 0.01), 1),
    ]
    assert log.groups() == {"a": (2, 5, 3), "b": (0, 0, 0)}


def test_each_record_counts_once_through_repeats_a_rival_and_a_restart(log):
    rival = log.another_reader()
    batch = log.batch(T + 60, outcome("timeout", IN_A[0], T, items=3))
    log.reader.handle(batch)
    with pytest.raises(Reposition):
        rival.handle(batch)
    restarted = log.another_reader()
    assert log.started_at == 1
    restarted.handle(log.batch_of(batch.records[0].value))
    restarted.handle(log.batch_of(b"not ours"))
    state = log.read(read_state)
    assert (state.impressions, state.next_offset, state.silence) == ({"a": 3}, 3, 3)


def test_an_erased_user_leaves_no_row_and_the_totals_stay(log):
    gone = IN_A[0]
    log.add(T + 60, outcome("timeout", gone, T, items=3), outcome("click", gone, T + 30, delay=1))
    assert len(log.rows(tables.period_units)) == 1
    log.add(T + 61, outcome("click", gone, T + 40, delay=1), User(gone, T + 61, removed=True))
    assert log.rows(tables.period_units) == []
    held = log.rows(tables.early_outcomes)
    assert [row.user_id for row in held] == [None, None]
    assert not any(encode(gone) in row.data for row in held)
    assert log.groups()["a"] == (1, 3, 0)


def test_a_new_salt_starts_a_new_period_and_old_rows_go(log):
    log.add(T + 60, outcome("timeout", IN_A[0], T), outcome("timeout", None, T))
    store_split(log.live.servers.database, log.live.config)
    assert len(log.reports()) == 1
    store_split(log.live.servers.database, check_config(log.live.tables | {"experiment": {"salt": "new"}}))
    later, log.reader = time.time() + 86_400 * 40, log.another_reader()
    policy = assign("v", SHARES, "new")
    log.add(later + 60, outcome("timeout", "v", later, items=2, policy=policy))
    assert [(report["period"], report["until"] is None) for report in log.reports()] == [
        (2, True),
        (1, False),
    ]
    assert log.groups()[policy] == (1, 2, 0)
    assert sum(users for users, _, _ in log.groups(1).values()) == 2
    assert [row.period for row in log.rows(tables.period_units)] == [2]
    assert all(row.start > later - 3600 for row in log.rows(tables.reward_buckets))


def test_a_group_that_goes_missing_voids_the_verdict_and_strays_are_left_out(log):
    users = [outcome("timeout", user, T) for user in [*IN_A, *IN_B[:60]]]
    log.add(T + 60, *users, outcome("timeout", IN_B[-1], T, items=4, policy="a"))
    [report] = log.reports()
    assert (report["sample_ratio"]["mismatch"], report["stray_impressions"]) == (True, 4)
    assert [each["verdict"] for each in report["policies"].values()] == ["control", "not to be trusted"]
    assert log.groups()["a"] == (len(IN_A), len(IN_A), 0)


def test_rewards_are_split_by_placement(log):
    def on(placement, seen):
        return replace(seen, placement=placement)

    log.add(T + 70, outcome("timeout", IN_A[0], T, items=5))
    assert past(log.live.servers, SPANS["15m"])["placements"] == []
    home = (
        on("home", outcome("click", IN_A[1], T + 1, delay=5)),
        on("home", outcome("timeout", IN_A[1], T + 1, items=3)),
    )
    log.add(T + 71, *home, on("kids", outcome("timeout", IN_B[0], T + 2, items=2)))

    rows = past(log.live.servers, SPANS["15m"])["placements"]
    assert [(row["name"], row["impressions"], row["rate"].value) for row in rows] == [
        ("", 5, 0),
        ("home", 4, 0.25),
        ("kids", 2, 0),
    ]
    assert status_report(log.live.servers)["placements"]["home"] == {"impressions": 4, "reward": 1}


def test_an_anonymous_session_is_one_user_of_the_test(log):
    policy = assign(session_key("s"), SHARES, "slateloop")
    visits = [outcome("timeout", None, T + n, request_id=f"r{n}", policy=policy) for n in range(9)]
    log.add(T + 100, *(replace(each, session_id="s") for each in visits))
    assert log.groups()[policy] == (1, 9, 0)
