"""Request to decision beside a bare echo's, and click to a decision that reflects it.

    python -m benchmarks.latency [--loads 0.5 0.1]

The load is open: requests leave at Poisson times whether or not answers come, and latency counts from the time
at which each was due. Its rate is a share of full load, which is measured first. Decide has a process of its own,
and another has the other roles.
"""

import argparse
import bisect
import itertools
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from benchmarks.rig import Platform, caught_up, tables, worker
from benchmarks.servers import PATIENCE, own_servers, send, settled
from infra.kafka.scan import scan
from schemas.log import Observation
from streams.servers import Servers
from streams.stages.learn import LogCursor

_SEQUENCE = re.compile(rb'"model_version":"\d+\.(\d+)"')
_WARM_UP = 5.0
_FLOOD = 6000


class Timings(NamedTuple):
    latencies: list[tuple[float, float]]  # when each request was due, and how long it took
    versions: list[tuple[float, int]]  # when each decision came, and how far into the log its model was
    clicks: dict[tuple[str, str], float]  # when each was sent


class Measured(NamedTuple):
    load: float
    rate: float
    latencies: list[float]
    reflections: list[float]


def open_loop(platform: Platform, rate: float, seconds: float, *, respond: bool = True) -> Timings:
    times = (time.monotonic() + np.cumsum(platform.rng.exponential(1 / rate, int(rate * seconds)))).tolist()
    due: dict[bytes, float] = {}
    timings, sent = Timings([], [], {}), 0
    while sent < len(times) or due:
        while sent < len(times) and times[sent] <= time.monotonic():
            due[platform.request().encode()] = times[sent]
            sent += 1
        message = platform.poll(0.001)
        now = time.monotonic()
        if now > times[-1] + PATIENCE:
            raise TimeoutError("no decisions come")
        if message and (asked := due.pop(message.key(), None)):
            timings.latencies.append((asked, now - asked))
            if respond:
                timings.versions.append((now, int(_SEQUENCE.search(message.value())[1])))
                timings.clicks.update(dict.fromkeys(platform.respond(message), now))
    platform.flush()
    return timings


def echo_latencies(rate: float, seconds: float) -> list[float]:
    with own_servers({}) as (servers, _), closing(Platform(servers, linger_ms=0)) as platform:
        topics = servers.topics("requests", "decisions")
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.echo", servers.config.kafka.bootstrap, *topics]
        ) as echo:
            try:
                open_loop(platform, rate, _WARM_UP, respond=False)
                return [took for _, took in open_loop(platform, rate, seconds, respond=False).latencies]
            finally:
                echo.terminate()


def loop_latencies(kind: str, loads: list[float], seconds: float) -> Iterator[Measured]:
    with (
        own_servers(tables(kind)) as (servers, config),
        closing(Platform(servers, linger_ms=0)) as platform,
        worker(config, "featurize,join,learn"),
        worker(config, "decide"),
    ):
        platform.send_catalogue()
        send(platform.publisher, platform.user_events())
        caught_up(servers)
        platform.flood(_FLOOD)
        caught_up(servers)
        began = time.monotonic()
        platform.flood(_FLOOD)
        caught_up(servers)
        full_load = _FLOOD / (time.monotonic() - began)
        for load in loads:
            rate = load * full_load
            open_loop(platform, rate, _WARM_UP)
            timings = open_loop(platform, rate, seconds)
            # Requests go on for a while, so that the last clicks have decisions after them too.
            versions = timings.versions + open_loop(platform, rate, _WARM_UP).versions
            settled(servers)
            latencies = [took for _, took in timings.latencies]
            yield Measured(load, rate, latencies, reflection_times(servers, timings.clicks, versions))


def reflection_times(
    servers: Servers, clicks: dict[tuple[str, str], float], versions: list[tuple[float, int]]
) -> list[float]:
    """From each click to the first decision whose model had read the log record that holds it."""
    reached = list(itertools.accumulate((sequence for _, sequence in versions), max))
    end, cursor, times = servers.cluster.end_offsets([servers.log])[servers.log], LogCursor(), []
    for raw in scan(servers.config.kafka, {servers.log: (0, end)}):
        for entry in record.entries if (record := cursor.take(raw.value)) else ():
            is_click = isinstance(entry, Observation) and entry.kind != "timeout"
            if is_click and (sent := clicks.get((entry.request_id, entry.item_ids[0]))):
                place = bisect.bisect_left(reached, record.sequence)
                times.append(versions[place][0] - sent if place < len(versions) else np.inf)
    assert len(times) == len(clicks)
    return times


def _percentiles(seconds: list[float]) -> str:
    return ", ".join(f"{value * 1000:,.0f}" for value in np.percentile(seconds, [50, 99], method="higher"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--loads", type=float, nargs="+", default=[0.5, 0.1], help="shares of full load")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--kinds", nargs="+", default=["linucb", "o3ers"])
    arguments = parser.parse_args()
    print("Each cell has p50 and p99, in ms.\n")
    print("| Policy | Load | Requests a second | Echo | Request to decision | Click to decision |")
    print("| --- |" + " ---: |" * 5)
    for kind in arguments.kinds:
        for load, rate, latencies, reflections in loop_latencies(kind, arguments.loads, arguments.seconds):
            cells = map(_percentiles, (echo_latencies(rate, arguments.seconds), latencies, reflections))
            print(f"| `{kind}` | {load:.0%} | {rate:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
