"""The monitor's counting, fed by hand-made log records."""

import time
from collections import Counter, deque

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from infra.kafka.task import Batch, Reposition
from infra.store.dead_letters import save_dead_letters
from infra.store.monitoring import tables
from infra.store.monitoring.rewards import read_state
from infra.store.monitoring.samples import save_sample
from policy.assignment import assign
from schemas.joining import session_key
from schemas.log import LOG_FORMAT, LogRecord, Observation, Scope, Step, User, Watermarks, encode
from schemas.monitoring import Sample
from schemas.records import Record, Rejection
from schemas.times import parse_time
from streams.admin.shared_settings import store_split
from streams.monitoring.experiments import experiment_reports
from streams.monitoring.history import DAY, HOUR, KEPT, SPANS
from streams.monitoring.overview import past
from streams.monitoring.progress import IDLE_AFTER
from streams.monitoring.report import status_report
from streams.monitoring.slates import SlateCounter
from streams.monitoring.task import MonitorTask
from streams.monitoring.waste import Waste, WasteWatch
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
    item_ids = [str(n) for n in range(items)]
    return Observation(
        request_id, user_id, policy, kind, decided_at + delay, decided_at, item_ids, [1] * items, rewards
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

    def batch(self, clock, *entries, shards=None, wall=0):
        self.sequence += 1
        step = Step("join", wall, watermarks=Watermarks(clock, clock), scope=shards and Scope(shards, 0))
        return self.batch_of(encode(LogRecord(LOG_FORMAT, self.sequence, list(entries), step)))

    def batch_of(self, value):
        self.live.send_bytes("log", value)
        self.offset += 1
        record = Record(*self.live.servers.log, self.offset - 1, value)
        return Batch([record], {self.live.servers.log: (self.offset - 1, self.offset)})

    def add(self, clock, *entries, **step):
        self.reader.handle(self.batch(clock, *entries, **step))

    def read(self, query):
        with self.live.servers.database.read() as connection:
            return query(connection)

    def rows(self, table):
        return self.read(lambda connection: connection.execute(sa.select(table)).all())

    def figures(self, span, now):
        return past(self.live.servers, SPANS[span], ["0", "1", "2", "3"], now)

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
        return log.figures("15m", T + 300)

    log.add(T + 5, outcome("click", IN_A[0], T, delay=5))
    assert charts()["rewards"]["policies"] == {}
    assert log.groups()["a"] == (0, 0, 0)
    # The clock has passed the second window too, but the join has yet to close it.
    log.add(T + 70, outcome("click", IN_A[1], T + 1, delay=5), outcome("timeout", IN_A[0], T, items=3))
    assert (charts()["rewards"]["times"], charts()["totals"]["rate"]) == ([T], 0.25)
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


def test_a_shard_that_closes_its_windows_late_neither_flatters_the_rate_nor_looks_like_a_silence(log):
    def clicks(seconds):
        return [outcome("click", "u", T + second, delay=1) for second in seconds]

    def zeros(seconds):
        return [outcome("timeout", "u", T + second, items=9) for second in seconds]

    def counted():
        state = log.read(read_state)
        assert not state.is_silent
        return sum(state.impressions.values()), state.clicks

    quick, slow, even, odd = [0, 1], [2, 3], range(0, 400, 2), range(1, 400, 2)
    log.add(T, *clicks(even), shards=quick)
    log.add(T, *clicks(odd), shards=slow)
    log.add(T + 500, *zeros(even), shards=quick, wall=1)
    assert counted() == (0, 0)
    log.add(T + 500, *zeros(odd[:50]), shards=slow, wall=2)
    assert counted() == (1000, 100)
    log.add(T + 500, *zeros(odd[50:]), shards=slow, wall=3)
    assert counted() == (3990, 399)
    # The quick shards have nothing more to do, which shows only in that they stay away.
    log.add(T + 500, shards=slow, wall=3 + IDLE_AFTER)
    assert counted() == (4000, 400)
    log.add(T + 600, *zeros([530]), shards=slow, wall=30)
    assert counted() == (4000, 400)
    log.reader.handle(Batch([], {}))
    assert counted() == (4009, 400)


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
    assert log.figures("15m", T + 300)["placements"] == []
    home = (
        on("home", outcome("click", IN_A[1], T + 1, delay=5)),
        on("home", outcome("timeout", IN_A[1], T + 1, items=3)),
    )
    log.add(T + 71, *home, on("kids", outcome("timeout", IN_B[0], T + 2, items=2)))

    rows = log.figures("15m", T + 300)["placements"]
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


def test_a_decision_from_before_the_first_test_is_inside_its_stated_period(log):
    assert parse_time(log.reports()[0]["since"]) == pytest.approx(time.time(), abs=300)
    log.add(T + 60, outcome("timeout", IN_A[0], T))
    assert (log.groups()["a"], parse_time(log.reports()[0]["since"])) == ((1, 1, 0), T)


def test_history_runs_over_days_and_then_expires(log):
    midnight = T // DAY * DAY
    for day in range(40):
        noon = midnight + day * DAY + DAY / 2
        clicked = outcome("click", IN_A[0], noon, delay=1)
        log.add(noon + 61, clicked, outcome("timeout", IN_A[0], noon, items=3 if day == 20 else 1))
    month, today = log.figures("30d", noon + HOUR), log.figures("24h", noon + HOUR)
    assert (month["totals"]["impressions"], month["totals"]["reward"]) == (30 * 2 + 2, 30)
    assert (today["totals"]["impressions"], today["totals"]["rate"]) == (2, 0.5)
    assert log.figures("15m", noon + HOUR)["totals"]["impressions"] == 0
    assert len([point for point in month["rewards"]["policies"]["a"] if point]) == 30
    # The first of its 31 days is counted whole: 62 impressions of one item, and one each of two more, out of four.
    assert month["coverage"] == {
        "items": 4,
        "shown": 3,
        "concentration": {"since": midnight + 9 * DAY, "impressions": 64, "half": 1, "gini": 186 / 256},
    }
    assert (today["coverage"]["shown"], today["coverage"]["concentration"]["gini"]) == (1, 0.75)
    kept = Counter(row.width for row in log.rows(tables.reward_buckets))
    assert kept == {1: 1, 60: 2, HOUR: 31}
    assert min(row.day for row in log.rows(tables.item_days)) == midnight + 9 * DAY


def test_slates_and_samples_are_kept_for_their_spans_and_no_longer(log):
    made, database = deque(), log.live.servers.database
    counter = SlateCounter(made)
    for now in (T - 40 * DAY, T - 2 * DAY, T - HOUR, T - 2):
        made.extend([(now, "full"), (now, "full"), (now, "empty")])
        counter.collect()
        with database.write() as connection:
            counter.save(connection, now)
            for width, kept in KEPT.items():
                save_sample(connection, width, Sample(now, {}, {}, {}, {}, {}, 0), kept)
        counter.clear()
    for span, visits in {"15m": 1, "3h": 2, "24h": 2, "30d": 3}.items():
        figures = log.figures(span, T)
        assert figures["slates"] == {"full": 2 * visits, "short": 0, "empty": visits}
        assert len([point for point in figures["flow"] if "records" in point]) == visits
    assert Counter(row.width for row in log.rows(tables.samples)) == {1: 1, 60: 2, HOUR: 3}
    assert Counter(row.width for row in log.rows(tables.slate_counts)) == {1: 2, 60: 4, HOUR: 6}


def test_at_the_default_window_silence_is_an_alarm_that_a_trickle_of_clicks_does_not_end(
    any_tables, tmp_path
):
    def minute(number, clicks):
        """Of 1,000 impressions, as the join tells of it: its clicks now, and an earlier minute's zeros."""
        now, earlier = T + 60 * number, number - 10
        clicked[number] = clicks
        entries = [outcome("click", "u", now, delay=5, policy="main")] * clicks
        if earlier >= 0:
            entries += [
                outcome("timeout", "u", T + 60 * earlier, items=1000 - clicked[earlier], policy="main")
            ]
        log.add(now + 5, *entries)
        return log.read(read_state).is_silent

    with Live(tmp_path, any_tables) as live:
        assert live.config.join.window == 600
        log, clicked = Log(live), {}
        plan = [40] * 15 + [0] * 3 + [1] * 5 + [40] * 12
        silent = [number for number, clicks in enumerate(plan) if minute(number, clicks)]
    # A minute is judged once its window has closed. It takes two to miss 50 clicks, and one good one to recover.
    assert silent == list(range(16 + 10, 23 + 10))


def test_an_installation_that_never_gets_a_click_is_an_alarm_and_one_click_does_not_end_it(log):
    log.add(T + 60, outcome("timeout", IN_A[0], T, items=4999))
    assert not log.read(read_state).is_silent
    log.add(T + 61, outcome("timeout", IN_A[0], T + 1))
    log.add(T + 70, outcome("click", IN_A[0], T + 2, delay=1))
    state = log.read(read_state)
    assert (state.is_silent, state.silent_clicks) == (True, 1)


def test_of_three_policies_each_is_compared_with_the_external_one(any_tables, tmp_path):
    shares, clicks = {"good": 0.4, "poor": 0.3, "theirs": 0.3}, {"good": 6, "poor": 1, "theirs": 3}
    policies = {name: {"kind": "uniform", "share": share} for name, share in shares.items()}
    policies["theirs"]["kind"] = "external"
    with Live(
        tmp_path, any_tables, SETTINGS, {"policies": policies | {"a": {"share": 0}, "b": {"share": 0}}}
    ) as live:
        log, users = Log(live), {f"u{n}": assign(f"u{n}", shares, "slateloop") for n in range(900)}
        log.add(
            T + 60,
            *(outcome("click", user, T, items=clicks[own], policy=own) for user, own in users.items()),
            *(outcome("timeout", user, T, items=10 - clicks[own], policy=own) for user, own in users.items()),
        )
        [report], totals = log.reports(), log.figures("15m", T + 60)["totals"]["policies"]
    assert {name: each["verdict"] for name, each in report["policies"].items()} == {
        "theirs": "control",
        "good": "better",
        "poor": "worse",
    }
    assert [report["policies"][name]["lift"]["value"] for name in ("good", "poor")] == pytest.approx(
        [1, -2 / 3]
    )
    assert {name: each["rate"] for name, each in totals.items()} == {"good": 0.6, "poor": 0.1, "theirs": 0.3}


def test_dead_letters_are_a_share_of_the_latest_records_and_clicks_are_overdue_after_a_while(log):
    watch, at = WasteWatch(), ("clicks", 0)
    with log.live.servers.database.write() as connection:
        save_dead_letters(connection, [Rejection(Record(*at, offset, b""), "why") for offset in range(20)])
        found = [watch.dead_letters(connection, {at: end}) for end in (20, 60, 70)]
        # Clicks come at one a second, and none finds its decision.
        samples = [Sample(T + second, {}, {}, {"clicks": second}, {}, {}, 0) for second in (0, 5, 15, 30)]
        overdue = [watch.overdue_clicks(connection, each, each.written["clicks"], DAY) for each in samples]
    assert found == [{"clicks": Waste(20, 20, "why")}, {"clicks": Waste(10, 50, "why")}, {}]
    assert overdue == [Waste(), Waste(), Waste(5, 15), Waste(15, 30)]
