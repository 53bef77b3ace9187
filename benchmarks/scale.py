"""One O³ERS worker with all roles, at a million users, 200,000 items and a million open impressions, and at a tenth.

    python -m benchmarks.scale

Items and open impressions come through the topics. Users are written straight to the database, each with a profile
and a learned impression, as a million requests would take most of an hour. Learning again means that the
new worker has decided a request, joined it, and checkpointed what that taught.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import sqlalchemy as sa

from benchmarks.rig import Platform, caught_up, cpu_seconds, tables, until, worker, workers
from benchmarks.servers import own_servers
from benchmarks.workload import SLATE, Workload
from infra.store.catalog import save_users
from infra.store.models import add_rows, live_models
from infra.store.snapshots import overwrite
from infra.store.tables import model_rows, recent_rows
from policy.model import Model
from schemas.log import Observation, User
from streams.admin.status import read_status
from streams.servers import Servers

WINDOW = 600.0
START = 1_700_000_000.0


def store_users(servers: Servers, platform: Platform) -> None:
    with servers.database.read() as connection:
        stored = live_models(connection)["main"]
    model, workload, events = Model(stored.model_spec), Workload(), iter(platform.user_events())

    def outcome(number: int, user_id: str) -> Observation:
        vectors = workload.users[number % 1000].tobytes(), workload.items[number].tobytes()
        seen = [f"i{number % platform.items}"], [1], [float(number % 10 == 0)], {model.spec.features: vectors}
        return Observation("", user_id, "main", "click", START, START, *seen)

    while batch := list(itertools.islice(events, 20_000)):
        model.apply_all(outcome(number, event["user_id"]) for number, event in enumerate(batch))
        parts = model.state.tables
        rows = [row for row in model.state.checkpoint() if parts[row.table].entity == "user"]
        with servers.database.write() as connection:
            save_users(connection, [User(event["user_id"], START, event["features"]) for event in batch], 0)
            add_rows(connection, stored, iter(rows))
        for row in rows:
            parts[row.table].load(row.key, None)  # frees it, and leaves the checksum as it is
    with servers.database.write() as connection:
        add_rows(connection, stored, model.state.rows())
        overwrite(connection, stored.after(model, 0, 0))


def learned(servers: Servers) -> int:
    """The model's place in the log."""
    with servers.database.read() as connection:
        return live_models(connection)["main"].sequence


def rows_since(servers: Servers, sequence: int) -> int:
    """How many of the model's rows have been written since then."""
    changed = (
        sa.select(at.table_name, at.key).where(at.version > sequence) for at in (model_rows.c, recent_rows.c)
    )
    with servers.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(sa.union(*changed).subquery()))


def peak_bytes(process: psutil.Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def learner_restart(servers: Servers, config: Path, flood: Callable[[int], None]) -> float:
    """Seconds from kill -9 of a worker that only learns, until a new one has checkpointed more."""
    with workers(config, "featurize,decide,join", "learn") as (_, learner):
        flood(100)
        caught_up(servers)
        learner.kill()
        began, sequence = time.monotonic(), learned(servers)
        with worker(config, "learn", wait=False):
            flood(100)
            until(lambda: learned(servers) > sequence)
            return time.monotonic() - began


def measure(users: int, requests: int, session_timeout: float = 10.0) -> dict[str, str]:
    open_slates = users // SLATE
    settings = tables("o3ers", WINDOW) | {"worker": {"session_timeout": session_timeout, "snapshot_every": 0}}
    with (
        own_servers(settings) as (servers, config),
        closing(Platform(servers, users // 5, users)) as platform,
    ):

        def time_of(number: int) -> float:
            return START + number * WINDOW / open_slates

        store_users(servers, platform)
        with worker(config) as first:
            platform.send_catalogue()
            caught_up(servers)
            platform.flood(open_slates, time_of)
            caught_up(servers)
            before = cpu_seconds(first)
            platform.flood(requests, time_of)
            caught_up(servers)
            cost, peak = (cpu_seconds(first) - before) / requests, peak_bytes(first)
            status, sequence = read_status(servers)[0], learned(servers)
            platform.flood(100, time_of)
            caught_up(servers)
            rows, written, sequence = rows_since(servers, -1), rows_since(servers, sequence), learned(servers)
            first.kill()
            began = time.monotonic()
        with worker(config, wait=False) as second:
            platform.flood(1, time_of)
            serving = time.monotonic() - began
            until(lambda: learned(servers) > sequence)
            learning = time.monotonic() - began
            caught_up(servers)
            peak = max(peak, peak_bytes(second))
        alone = learner_restart(servers, config, partial(platform.flood, time_of=time_of))
    return {
        "Users": f"{users:,}",
        "Items": f"{platform.items:,}",
        "Open impressions": f"{status['open_slates'] * SLATE:,}",
        "Worker's CPU per request, µs": f"{cost * 1e6:,.0f}",
        "Rows in the model": f"{rows:,}",
        "Rows checkpointed over 100 requests": f"{written:,}",
        "Worker's peak memory, GB": f"{peak / 1e9:.2f}",
        "From kill -9 to the next decision, s": f"{serving:.1f}",
        "From kill -9 to learning again, s": f"{learning:.1f}",
        "The same for a worker that only learns, s": f"{alone:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    small, large = (measure(users, arguments.requests) for users in (arguments.users // 10, arguments.users))
    print("| | A tenth | Full size |\n| --- | --- | --- |")
    for name in small:
        print(f"| {name} | {small[name]} | {large[name]} |")


if __name__ == "__main__":
    main()
