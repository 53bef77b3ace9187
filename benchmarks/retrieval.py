"""Retrieval at a million items, on one thread: its speed beside FAISS, and what it loses against scoring every item.

    python -m benchmarks.retrieval [--items N] [--live]

With --live it also stores the shop, with as many users as items, and measures a real worker on it.
"""

import argparse
import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import faiss
import msgspec
import numpy as np

from benchmarks.retrieval_live import measure_worker
from benchmarks.shop import TABLES, Shop
from policy.ranking import Choice, profile_of, rank
from policy.retrieval import bitmaps
from schemas.events import Click, ItemEvent, Request
from schemas.log import encode
from streams.loop import Loop
from streams.settings import check_config
from streams.stages.candidates import visitor_of

SMALL = 20_000
FILTERS: dict[str, dict[str, Any] | None] = {
    "No filter": None,
    "A filter that passes 1%": {"lot": 7},
    "One department (2.5%)": {"department": "d3"},
    "A filter that passes 10%": {"lot": {"$lt": 10}},
    "A filter that passes 50%": {"lot": {"$gte": 25, "$lt": 75}},
}


class World(NamedTuple):
    """A shop, and a loop that has learned it."""

    shop: Shop
    loop: Loop
    visitors: int

    @classmethod
    def of(cls, items: int, seed: int) -> "World":
        world = cls(Shop(items, seed), Loop(check_config(TABLES)), max(items // 20, 5000))
        world.shop.open(world.loop, world.visitors, slates=1500)
        return world

    def request(self, **fields: Any) -> Request:
        """Of a visitor at random, whose rows are therefore not in the processor's cache."""
        number, user = self.shop.rng.integers([2**62, self.visitors]).tolist()
        return Request(request_id=f"r{number}", user_id=f"u{user}", time=self.shop.time, **fields)

    def decision_seconds(self, count: int, **fields: Any) -> list[float]:
        """The CPU time of each whole decision: one at a time, with clouds and reasons, to the bytes that are sent."""

        def decide(request: Request) -> None:
            [answer] = self.loop.decider.decide_all([request], for_wire=True)
            msgspec.json.encode(answer.event), encode(answer.trace)

        return [seconds_of(decide, self.request(**fields)) for _ in range(count)]

    def recall(self, request: Request) -> float:
        """The share of the slate's places that candidates fill as well as scoring every item would."""
        decider, model, now = self.loop.decider, self.loop.models["main"], self.shop.time
        catalog, visitor, trace = decider.catalog, visitor_of(request), decider.decide(request).trace
        assert trace
        eligible = catalog.eligible(request.item_filter)
        held_back = [*decider.user_cache.cooling_down(request.user_id, now), *visitor.similar_to]
        bitmaps.put_all(eligible, catalog.rows_or_new(held_back), False)
        rows, size = bitmaps.members(eligible, bitmaps.count(eligible)), len(trace.shown.item_ids)
        # As given candidates, so that chance gives no item a turn.
        everything = Choice(visitor, now, None, size, rows, [], {}, {})
        user = np.frombuffer(trace.shown.vectors[model.spec.features][0], np.float32)
        profile = profile_of(model, catalog, visitor, now)
        scores = rank(model, 0, catalog, everything, profile, user, self.shop.rng).scores
        retrieved = np.isin(rows, catalog.by_number[np.frombuffer(trace.candidate_numbers, np.uint32)] - 1)
        return min(int((scores[retrieved] >= np.partition(scores, -size)[-size]).sum()), size) / size


def seconds_of(call: Callable[..., object], *arguments: Any) -> float:
    began = time.thread_time()
    call(*arguments)
    return time.thread_time() - began


def speed(small: World, large: World, rounds: int) -> dict[str, str]:
    """Medians, over rounds in which all take turns."""
    faiss.omp_set_num_threads(1)
    vectors = np.random.default_rng(0).standard_normal((large.shop.items, 64), np.float32)
    index = faiss.IndexFlatIP(64)
    index.add(vectors)
    exact, base = [], []
    times: dict[str, list[float]] = {name: [] for name in FILTERS}
    for first in range(0, 10 * rounds, 10):
        exact += [seconds_of(index.search, query[None], 10) for query in vectors[first : first + 10]]
        base += small.decision_seconds(50)
        for name, query in FILTERS.items():
            times[name] += large.decision_seconds(50, item_filter=query)
    plain = np.median(times.pop("No filter"))
    return {
        "One exact FAISS search, ms": f"{np.median(exact) * 1e3:.1f}",
        "A whole decision, ms": f"{plain * 1e3:.2f}",
        "÷ FAISS's search": f"{plain / np.median(exact):.3f}",
        f"÷ a decision at {SMALL:,} items": f"{plain / np.median(base):.2f}",
    } | {f"{name} ÷ none": f"{np.median(each) / plain:.2f}" for name, each in times.items()}


def recalls(world: World, requests: int) -> dict[str, str]:
    def similar() -> Request:
        return world.request(similar_to=[f"i{world.shop.rng.integers(world.shop.items)}"])

    found = {
        name: [world.recall(world.request(item_filter=query)) for _ in range(requests)]
        for name, query in FILTERS.items()
    } | {"Like an item at random": [world.recall(similar()) for _ in range(requests)]}
    return {
        f"Recall at {world.shop.items:,} items. {name}": f"{np.mean(each):.3f} ± {np.std(each) / len(each) ** 0.5:.3f}"
        for name, each in found.items()
    }


def churn(world: World, rounds: int) -> dict[str, str]:
    """Between any two decisions an item comes, one goes, and ten are taken. The index follows as a live one does."""
    shop, loop, steps, decisions = world.shop, world.loop, [], []
    for number in range(rounds):
        loop.handle(ItemEvent(time=shop.time, **shop.item(shop.items + number)))
        loop.handle(ItemEvent(item_id=f"i{shop.rng.integers(shop.items)}", time=shop.time, removed=True))
        for user, item in shop.rng.integers([world.visitors, shop.items], size=(10, 2)).tolist():
            loop.handle(Click(user_id=f"u{user}", item_id=f"i{item}", time=shop.time))
        steps.append(seconds_of(loop.decider.prepare, 1024))
        decisions += world.decision_seconds(1)
    return {
        f"{name} while items come and go: median and longest, ms": f"{np.median(each) * 1e3:.2f}, {max(each) * 1e3:.1f}"
        for name, each in (("A decision", decisions), ("A step of indexing", steps))
    }


def show(figures: dict[str, str]) -> None:
    for name, figure in figures.items():
        print(f"| {name} | {figure} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=40, help="for each figure of recall")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--live", action="store_true")
    arguments = parser.parse_args()
    gc.disable()  # a worker freezes what it has loaded, and so never walks it either
    small, large = (World.of(items, arguments.seed) for items in (SMALL, arguments.items))
    print("| Measure | Figure |\n| --- | --- |")
    show(speed(small, large, rounds=8))
    for world in small, large:
        show(recalls(world, arguments.requests))
    show(churn(large, rounds=500))
    if arguments.live:
        show(measure_worker(large.shop, large.loop, large.visitors))


if __name__ == "__main__":
    main()
