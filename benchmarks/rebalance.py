"""Three workers join and leave under an open load: what each change costs in latency, and that nothing is lost.

python -m benchmarks.rebalance
"""

import threading
import time
from contextlib import ExitStack, closing

import numpy as np

from benchmarks.latency import open_loop
from benchmarks.rig import Platform, caught_up, tables, worker
from benchmarks.servers import own_servers, send, settled
from benchmarks.workload import SLATE

RATE = 100
PHASE = 15.0
PHASES = (
    "one worker",
    "a second joins",
    "a third joins",
    "the first gets SIGTERM",
    "the second gets kill -9",
)


def main() -> None:
    with (
        own_servers(tables("o3ers")) as (servers, config),
        closing(Platform(servers, linger_ms=0)) as platform,
        ExitStack() as stack,
    ):
        workers = [stack.enter_context(worker(config))]
        platform.send_catalogue()
        send(platform.publisher, platform.user_events())
        caught_up(servers)
        open_loop(platform, RATE, 3)

        def join() -> None:
            workers.append(stack.enter_context(worker(config, wait=False)))

        began = time.monotonic()
        for number, change in enumerate(
            (join, join, lambda: workers[0].terminate(), lambda: workers[1].kill()), 1
        ):
            threading.Timer(number * PHASE, change).start()
        due, took = np.array(open_loop(platform, RATE, PHASE * len(PHASES)).latencies).T
        learned = settled(servers)["policies"]["main"]
    print(f"| At {RATE} requests a second | Requests | p50, ms | Slowest, ms |\n| --- | --- | --- | --- |")
    answered_in = np.minimum((due + took - began) // PHASE, len(PHASES) - 1)
    for number, name in enumerate(PHASES):
        phase = took[answered_in == number] * 1000
        print(f"| {name} | {len(phase):,} | {np.median(phase):,.0f} | {phase.max():,.0f} |")
    print(f"\nSent {platform.requests * SLATE:,} impressions; learned {learned['impressions']:,}.")


if __name__ == "__main__":
    main()
