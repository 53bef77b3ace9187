"""The whole loop's CPU per request, beside Vowpal Wabbit's with no I/O.

    slateloop stack up    # and export the two variables that it prints
    python -m benchmarks.loop [--apart]

With `--apart` each role is a process of its own, which gives the cost of each stage.
"""

import argparse
import time
from contextlib import ExitStack, closing

from threadpoolctl import threadpool_limits

from benchmarks.rig import Platform, caught_up, cpu_seconds, server_cpu_seconds, tables, worker
from benchmarks.servers import own_servers, send, settled
from benchmarks.vowpal import VowpalWabbit
from benchmarks.workload import CLOUD, IMPRESSIONS, SLATE, Workload

ROLES = ("featurize", "decide", "join", "learn")


def loop_costs(kind: str, clouds: bool, requests: int, apart: bool) -> tuple[dict[str, float], float]:
    """CPU-seconds per request by process, and requests per second of wall time."""
    with (
        own_servers(tables(kind) | {"slate": {"explanation_tags": CLOUD if clouds else 0}}) as (
            servers,
            config,
        ),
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
        before, began = spent(), time.monotonic()
        platform.flood(requests)
        caught_up(servers)
        rate = requests / (time.monotonic() - began)
        learned = settled(servers)["policies"]["main"]
        after = spent()
        if (learned["impressions"], learned["reward"]) != (platform.requests * SLATE, platform.clicks):
            raise SystemExit(
                f"learned {learned}, but sent {platform.requests} requests and {platform.clicks} clicks"
            )
    return {name: (after[name] - before[name]) / requests for name in after}, rate


def vowpal_cost(interactions: bool, rounds: int = 300) -> float:
    workload = Workload()
    vowpal = VowpalWabbit(workload, interactions)
    for seen in workload.outcomes(500):
        vowpal.learn(seen)
    visits = workload.visits(rounds)
    began = time.process_time()
    for visit in visits:
        vowpal.decide_and_learn(visit)
    return (time.process_time() - began) / rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=15_000)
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
        peer_before = vowpal_cost(interactions=kind != "linucb")
        costs, rate = loop_costs(kind, bool(clouds), arguments.requests, arguments.apart)
        ours = sum(cost for name, cost in costs.items() if name not in ("Kafka", "Postgres"))
        peer = (peer_before + vowpal_cost(interactions=kind != "linucb")) / 2
        parts = ", ".join(f"{name} {cost * 1e6:,.0f}" for name, cost in costs.items())
        print(
            f"| {case} | {ours * 1e6:,.0f} | {1 / ours:,.0f} | {peer * 1e6:,.0f} | 1/{peer / ours:.1f} "
            f"| {parts} | {rate:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
