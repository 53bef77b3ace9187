"""How the join's throughput grows with its workers, and how long they wait for locks.

    python -m benchmarks.joins [--workers 1 2 4] [--round-trips 0 100]

Only the role `join` runs. It works off a backlog of decisions and their clicks, until every window has closed.
A distant database makes a worker wait instead of compute, so that a few cores can show how many workers scale.
"""

import argparse
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psycopg
from sqlalchemy import make_url

from benchmarks.rig import CLICK_RATE, cpu_seconds, tables, until, worker
from benchmarks.servers import PATIENCE, own_servers
from benchmarks.workload import FEATURES, SLATE, Workload
from infra.kafka.publisher import Publisher
from infra.stack.embedded import Addresses
from infra.store.commits import read_last_commit, unpublished
from schemas.log import DecisionRecord, Trace, encode
from streams.admin.topics.routing import Routed
from streams.features.binding import bind_feature_sets
from streams.servers import Servers
from tests.support.distance import distant
from tests.support.waiting import in_the_background

WINDOW = 2.0
APART = 0.002  # between two decisions, in event time
_SAMPLE_EVERY = 0.005
_ACTIVITY = """
    SELECT count(*), count(*) FILTER (WHERE wait_event_type = 'Lock') FROM pg_stat_activity
    WHERE application_name = %s AND backend_xid IS NOT NULL
"""


class Measured(NamedTuple):
    rate: float  # requests a second
    waiting: float  # the share of the time in transactions that passed waiting for a lock
    retries: int
    cpu: float  # the workers', per request


def backlog(servers: Servers, requests: int, keyed: bool) -> list[Routed]:
    """Decisions and their clicks. With `keyed` the clicks have their request's key, and else a random one."""
    rng, records = np.random.default_rng(0), []
    [features] = bind_feature_sets(servers.config, servers.database).values()
    began = time.time() - requests * APART - WINDOW
    for number, seen in enumerate(Workload().outcomes(requests)):
        at, vectors = began + number * APART, {features.key: seen.vectors[FEATURES]}
        shown = DecisionRecord(
            seen.request_id, seen.user_id, "main", at, seen.item_ids, seen.positions, vectors
        )
        records.append(Routed("decisions", seen.request_id, b"{}", encode(Trace(shown))))
        for place in np.flatnonzero(rng.random(SLATE) < CLICK_RATE):
            click = {"request_id": seen.request_id, "item_id": seen.item_ids[place], "time": at + APART}
            key = seen.request_id if keyed else rng.bytes(4)
            records.append(Routed("clicks", key, json.dumps(click).encode()))
    return records


@contextmanager
def lock_samples(url: str, application: str) -> Iterator[list[tuple[int, int]]]:
    """Each sample has the number of transactions under way, and of those that wait for a lock."""
    samples: list[tuple[int, int]] = []

    def sample(stopping: threading.Event) -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            while not stopping.wait(_SAMPLE_EVERY):
                samples.extend(connection.execute(_ACTIVITY, [application]))

    with in_the_background(sample):
        yield samples


def share_partitions(folder: Path, partitions: int) -> bool:
    """Whether every worker has some of the partitions, and no two have the same, by what each logged last."""
    logs = [log.read_text() for log in folder.glob("worker-*.log")]
    counts = [int(text.rpartition("join reads ")[2].split()[0]) for text in logs]
    return all(counts) and sum(counts) == partitions


def measure(workers: int, round_trip: float, requests: int, keyed: bool) -> Measured:
    with own_servers(tables("uniform", WINDOW)) as (servers, config), ExitStack() as stack:
        kafka, url = servers.config.kafka, servers.config.database.url.get_secret_value()
        far = stack.enter_context(distant(Addresses(kafka.bootstrap, url), 0)) if round_trip else None
        named = make_url(far.addresses.database_url if far else url).update_query_dict(
            {"application_name": kafka.prefix}
        )
        with patch.dict(os.environ, SLATELOOP_DATABASE_URL=named.render_as_string(False)):
            running = [stack.enter_context(worker(config, "join")) for _ in range(workers)]
        until(lambda: share_partitions(config.parent, len(servers.partitions("decisions", "clicks", "tags"))))
        records, publisher = backlog(servers, requests, keyed), Publisher(kafka)
        if far:
            far.round_trip = round_trip

        def is_done() -> bool:
            with servers.database.write(repeatable=True) as connection:
                tally = read_last_commit(connection).state.tally
                clicked = sum(each.clicks for each in tally.actions.values())
                return clicked == len(records) - requests and not (
                    tally.open_slates or unpublished(connection)
                )

        with lock_samples(url, kafka.prefix) as samples:
            began, cpu = time.monotonic(), cpu_seconds(*running)
            for record in records:
                record.publish(publisher)
            publisher.flush(PATIENCE)
            until(is_done)
            seconds, cpu = time.monotonic() - began, cpu_seconds(*running) - cpu
        with servers.database.read() as connection:
            tally = read_last_commit(connection).state.tally
        if tally.late or tally.orphans or tally.duplicates:
            raise SystemExit(f"every click was on time and sent once, but the join counted {tally}")
        if far:
            far.round_trip = 0
    under_way, waiting = np.sum(samples, axis=0)
    return Measured(requests / seconds, waiting / under_way, tally.retries, cpu / requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--round-trips", type=float, nargs="+", default=[0, 100], help="to Postgres, in ms")
    parser.add_argument("--keys", nargs="+", choices=["request", "random"], default=["request", "random"])
    arguments = parser.parse_args()
    print(
        "| Round trip, ms | Clicks keyed by | Workers | Requests a second | Of the first | Waiting | Retries | µs |"
    )
    print("| ---: | --- |" + " ---: |" * 6)
    for round_trip in arguments.round_trips:
        for keys in arguments.keys:
            first = None
            for workers in arguments.workers:
                rate, waiting, retries, cpu = measure(
                    workers, round_trip / 1000, arguments.requests, keys == "request"
                )
                first = first or rate
                print(
                    f"| {round_trip:g} | {keys} | {workers} | {rate:,.0f} | {rate / first:.2f} | {waiting:.1%} "
                    f"| {retries} | {cpu * 1e6:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
