"""Steady traffic from ever new users and items, on a short history: do topics, tables and memory level off?

python -m benchmarks.soak [--seconds 1500] [--rate 30] [--history 60]

The join keeps its rows for ten minutes whatever its windows are, so only what comes after a warm-up is judged.
"""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

import psutil
import sqlalchemy as sa

from benchmarks.growth import BLOCKS, grows
from benchmarks.rig import Platform, caught_up, tables, until, worker
from benchmarks.servers import own_servers, send, settled
from infra.store.models import live_models
from infra.store.snapshots import snapshots
from schemas.timing import IDS_KEPT
from streams.admin.retention.purging import purge_erasures, purge_items
from streams.admin.retention.report import retention_status
from streams.admin.status import read_status
from streams.models.snapshots import bases
from streams.monitoring.history import KEPT
from streams.offline.replay.run import Plan, replay_topics
from streams.servers import Servers

ITEMS, USERS = 200, 200  # at any one time. Each second one of each leaves, and another comes
WRITTEN = ("log", "decisions", "outcomes", "dead-letters")
PARTS = 5  # of the run, which the table has a column for each of
SAMPLES = 200
SMALL = 50  # rows or records. Fewer are neither shown nor judged
EVER_WRITTEN = "log, records ever written"
# The dashboard's counts of full, short and empty slates reach back a month, so no run sees them level off.
SLATE_COUNTS, MOST_SLATE_COUNTS = (
    "slate_counts, rows",
    3 * sum(kept // width + 2 for width, kept in KEPT.items()),
)

Sample = dict[str, float]


class Soak(NamedTuple):
    """What a run measured."""

    samples: list[Sample]  # at even intervals
    at_rest: Sample  # once the traffic has ended, and the last erasure is complete
    requests: int
    impressions: int
    replay_matches: bool


def soak(seconds: float, rate: float, history: float, kind: str = "o3ers") -> Soak:
    settings = tables(kind, window=min(2.0, history / 2))
    settings["join"]["late"] = settings["slate"]["cooldown"] = history / 6
    settings["policies"]["main"]["evict_after"] = 4 * history
    settings |= {"retention": {"history": history}, "worker": {"snapshot_every": history / 4}}
    with (
        own_servers(settings) as (servers, config),
        closing(Platform(servers, ITEMS, USERS)) as platform,
        worker(config) as process,
    ):
        platform.send_catalogue()
        caught_up(servers)
        began, samples = time.monotonic(), list[Sample]()
        for second in count():
            send(platform.publisher, _turnover(second))
            while (elapsed := time.monotonic() - began) < second + 1:
                while platform.requests < rate * elapsed:
                    platform.request(user_id=f"u{second + 1 + platform.rng.integers(USERS)}")
                if message := platform.poll(0.02):
                    platform.respond(message)
            if elapsed >= seconds * (len(samples) + 1) / SAMPLES:
                purge_items(servers, older_than=history)
                purge_erasures(servers, older_than=2 * history)
                samples.append(_sample(servers, process))
            if elapsed >= seconds:
                break
        platform.flush()
        impressions = settled(servers)["policies"]["main"]["impressions"]
        until(lambda: not retention_status(servers)[0]["erasures"]["pending"] and _has_base(servers))
        at_rest = _sample(servers, process)
        process.terminate()
        process.wait()
        matches = replay_topics(servers, Plan())["matches_live"]["main"]
    return Soak(samples, at_rest, platform.requests, impressions, matches)


def _turnover(second: int) -> Iterator[dict[str, Any]]:
    """A user and an item come, one of each goes, an item changes, and there are two kinds of dead letter."""
    user, item = second + USERS, second + ITEMS
    yield {"type": "user", "user_id": f"u{user}", "features": {"country": f"c{user % 40}"}}
    yield {"type": "user", "user_id": f"u{second}", "removed": True}
    yield {
        "type": "item",
        "item_id": f"i{item}",
        "features": {"shelf": f"s{item % 20}"},
        "tags": [f"new{item}"],
    }
    yield {"type": "item", "item_id": f"i{second}", "removed": True}
    yield {"type": "item", "item_id": f"i{item - 9}", "features": {"price": second}}
    yield {"type": "tag", "user_id": f"u{user}", "item_id": f"i{item}", "tags": [f"own{user}"]}
    yield {"type": "click", "user_id": f"u{user}", "session_id": f"s{user}", "item_id": f"i{item - 1}"}
    yield {"type": "click", "request_id": f"never{second}", "item_id": "i0"}
    yield {"type": "click"}


def _sample(servers: Servers, process: psutil.Process) -> Sample:
    sample: Sample = {"worker, MB": process.memory_info().rss / 1e6}
    sample["lag, records"] = read_status(servers)[0]["lag"]  # a worker that falls behind holds up every cut
    for stream in WRITTEN:
        sample[f"{stream}, records"] = sum(end - first for first, end in servers.spans(stream).values())
    sample[EVER_WRITTEN] = servers.spans("log")[servers.log][1]
    on_disk = 0
    with servers.database.read() as connection:
        for name in sa.inspect(connection).get_table_names(servers.database.schema):
            query = sa.select(sa.func.count(), sa.func.pg_total_relation_size(name))
            sample[f"{name}, rows"], size = connection.execute(query.select_from(sa.table(name))).one()
            on_disk += size
    return sample | {"database on disk, MB": on_disk / 1e6}


def _has_base(servers: Servers) -> bool:
    """Whether the last erasure has left a snapshot that `replay` can start from."""
    with servers.database.read() as connection:
        return bool(bases(live_models(connection)["main"], snapshots(connection, "main")))


def levels(samples: list[Sample]) -> dict[str, list[float]]:
    """Each measure's mean in each part of the run."""
    size = len(samples)
    parts = [samples[size * part // PARTS : math.ceil(size * (part + 1) / PARTS)] for part in range(PARTS)]
    return {name: [fmean(each[name] for each in part) for part in parts] for name in samples[0]}


def warm_up(history: float) -> float:
    """The last to level off are vectors. One outlives its item by the item's last slate, and by a `history`."""
    return ITEMS + IDS_KEPT + 2 * history


def still_growing(samples: list[Sample]) -> list[str]:
    """The measures that grow over these samples."""
    series = {name: [each[name] for each in samples] for name in samples[0] if name != EVER_WRITTEN}
    return [
        name
        for name, values in series.items()
        if _counts(name, values)
        and (max(values) > MOST_SLATE_COUNTS if name == SLATE_COUNTS else grows(values))
    ]


def _counts(name: str, values: list[float]) -> bool:
    return max(values) >= SMALL or name.endswith("MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1500)
    parser.add_argument("--rate", type=float, default=30, help="requests a second")
    parser.add_argument("--history", type=float, default=60, help="in seconds")
    given = parser.parse_args()
    judged_from = warm_up(given.history)
    # Each block of samples is to hold a whole cycle of snapshots and cuts.
    if given.seconds < (shortest := judged_from + BLOCKS * given.history):
        parser.error(f"to show a level on this history, --seconds must be at least {shortest:g}")
    run = soak(given.seconds, given.rate, given.history)
    growing = still_growing(run.samples[math.ceil(len(run.samples) * judged_from / given.seconds) :])
    ends = (f"To {given.seconds * (part + 1) / PARTS:g} s" for part in range(PARTS))
    print("| Mean of |", " | ".join(ends), "|\n|" + " --- |" * (PARTS + 1))
    for name, means in levels(run.samples).items():
        if _counts(name, means):
            print(f"| {name} |", " | ".join(f"{each:,.0f}" for each in means), "|")
    print(f"\n{run.requests:,} requests, and {run.impressions:,} impressions learned.")
    print(f"Once the last erasure was complete, the log had {run.at_rest['log, records']:,} records.")
    print(f"Replay gives the live checksum: {run.replay_matches}.")
    print(f"Still growing after {judged_from:g} s: {'; '.join(growing) or 'nothing'}.")
    sys.exit(bool(growing) or not run.replay_matches)


if __name__ == "__main__":
    main()
