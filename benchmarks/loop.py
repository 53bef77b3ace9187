"""The whole loop's CPU per request, beside Vowpal Wabbit's with no I/O.

    slateloop stack up    # and export the two variables that it prints
    python -m benchmarks.loop [--apart]

The two take short turns, since a shared machine's speed changes from minute to minute. The workers' CPU counts
throughout, in Vowpal Wabbit's turns too. With `--apart` each role is a process of its own, which gives the cost of
each stage.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.rig import Platform, caught_up, cpu_seconds, server_cpu_seconds, tables, worker
from benchmarks.servers import own_servers, send, settled
from benchmarks.vowpal import VowpalWabbit
from benchmarks.workload import CLOUD, IMPRESSIONS, SLATE, Workload

ROLES = ("featurize", "decide", "join", "learn")
TURNS = 10
PEER_ROUNDS = 100  # in a turn


class Costs(NamedTuple):
    """In CPU-seconds per request."""

    by_process: dict[str, float]
    peer: float
    rate: float  # requests per second of wall time


def loop_costs(kind: str, clouds: bool, requests: int, apart: bool) -> Costs:
    peer_turn = vowpal_turn(interactions=kind != "linucb")
    settings = tables(kind)
    settings["slate"]["explanation_tags"] = CLOUD if clouds else 0
    with (
        own_servers(settings) as (servers, config),
        closing(Platform(servers)) as platform,
        ExitStack() as stack,
    ):
        workers = {
            role or "worker": stack.enter_context(worker(config, role))
            for role in (ROLES if apart else [None])
        }
        ports = {
            "Kafka": int(servers.config.kafka.bootstrap.rpartition(":")[2]),
            "Postgres": servers.database.url.port,
        }

        def spent() -> dict[str, float]:
            ours = {name: cpu_seconds(process) for name, process in workers.items()}
            return ours | {name: server_cpu_seconds(port) for name, port in ports.items()}

        platform.send_catalogue()
        send(platform.publisher, platform.user_events())
        caught_up(servers)
        platform.flood(IMPRESSIONS // SLATE)
        settled(servers)
        before, seconds, peer, each = spent(), 0.0, 0.0, requests // TURNS
        for _ in range(TURNS):
            began = time.monotonic()
            platform.flood(each)
            seconds += time.monotonic() - began
            caught_up(servers)
            peer += peer_turn() / TURNS
        learned = settled(servers)["policies"]["main"]
        after = spent()
        if (learned["impressions"], learned["reward"]) != (platform.requests * SLATE, platform.clicks):
            raise SystemExit(
                f"learned {learned}, but sent {platform.requests} requests and {platform.clicks} clicks"
            )
    by_process = {name: (after[name] - before[name]) / (each * TURNS) for name in after}
    return Costs(by_process, peer, each * TURNS / seconds)


def vowpal_turn(interactions: bool) -> Callable[[], float]:
    workload = Workload()
    vowpal = VowpalWabbit(workload, interactions)
    for seen in workload.outcomes(500):
        vowpal.learn(seen)

    def turn() -> float:
        visits = workload.visits(PEER_ROUNDS)
        began = time.thread_time()
        for visit in visits:
            vowpal.decide_and_learn(visit)
        return (time.thread_time() - began) / PEER_ROUNDS

    return turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--cases", nargs="+", default=["linucb", "linucb+clouds", "o3ers+clouds"])
    parser.add_argument("--apart", action="store_true")
    arguments = parser.parse_args()
    threadpool_limits(1)
    print(
        "| Policy | Workers, µs | Requests per CPU-second | Vowpal Wabbit, µs | Ratio | By process | A second |"
    )
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for case in arguments.cases:
        kind, _, clouds = case.partition("+")
        costs, peer, rate = loop_costs(kind, bool(clouds), arguments.requests, arguments.apart)
        ours = sum(cost for name, cost in costs.items() if name not in ("Kafka", "Postgres"))
        parts = ", ".join(f"{name} {cost * 1e6:,.0f}" for name, cost in costs.items())
        print(
            f"| {case} | {ours * 1e6:,.0f} | {1 / ours:,.0f} | {peer * 1e6:,.0f} | 1/{peer / ours:.1f} "
            f"| {parts} | {rate:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
