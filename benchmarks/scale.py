"""One O³ERS worker with all roles, at a million users, 200,000 items and a million open impressions, and at a tenth.

    python -m benchmarks.scale

Items and open impressions come through the topics. Users are written straight to the database, each with a profile
and a learned impression, as a million requests would take most of an hour.
"""

import argparse
import itertools
import time
from contextlib import closing
from pathlib import Path

import psutil
import sqlalchemy as sa

from benchmarks.rig import Platform, caught_up, cpu_seconds, tables, worker
from benchmarks.servers import own_servers
from benchmarks.workload import SLATE, Workload
from infra.store.catalog import save_users
from infra.store.models import live_models, save_rows, update_model
from infra.store.tables import model_rows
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
    while batch := list(itertools.islice(events, 20_000)):
        for number, event in enumerate(batch):
            vectors = workload.users[number % 1000].tobytes(), workload.items[number].tobytes()
            seen = (
                [f"i{number % platform.items}"],
                [1],
                [float(number % 10 == 0)],
                {model.spec.features: vectors},
            )
            model.apply(Observation("", event["user_id"], "main", "click", START, START, *seen))
        rows = model.state.checkpoint()
        with servers.database.write() as connection:
            save_users(connection, [User(event["user_id"], START, event["features"]) for event in batch], 0)
            save_rows(connection, stored, rows)
    with servers.database.write() as connection:
        update_model(connection, stored, stored.after(model, 0, 0))


def peak_bytes(process: psutil.Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def measure(users: int, requests: int) -> dict[str, str]:
    open_slates = users // SLATE
    with (
        own_servers(tables("o3ers", WINDOW)) as (servers, config),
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
            status = read_status(servers)[0]
            sequence = int(status["policies"]["main"]["version"].partition(".")[2])
            platform.flood(100, time_of)
            caught_up(servers)
            with servers.database.read() as connection:
                count = sa.select(sa.func.count()).select_from(model_rows)
                rows, written = (
                    connection.scalar(count),
                    connection.scalar(count.where(model_rows.c.version > sequence)),
                )
            first.kill()
        began = time.monotonic()
        with worker(config, wait=False) as second:
            platform.flood(1, time_of)
            serving = time.monotonic() - began
            caught_up(servers)
            learning, peak = time.monotonic() - began, max(peak, peak_bytes(second))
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
