"""NDCG@10 on real slates, re-ranked by the default policy and by each item's click rate.

python -m benchmarks.ranklens ranklens/events.jsonl.gz

The slates pass through the real stages in the file's order. Before one is learned, the policy is asked to order
its items, and the order is scored against the clicks that it got. Only the last fifth is reported.
"""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from policy.worlds.base import START
from schemas.config import Config
from schemas.events import Click, ItemEvent, Request
from schemas.log import DecisionRecord
from streams.loop import Loop
from streams.offline.simulation.measures import Estimate

PACE = 60.0  # seconds between slates. The file's times are not real
DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
SMOOTHING = 10.0  # impressions at the overall click rate


class Slate(NamedTuple):
    """What one user was shown, and clicked."""

    user_id: str
    item_ids: list[str]
    clicked: list[str]


def load(path: Path) -> tuple[list[ItemEvent], list[Slate]]:
    items, slates, clicks = [], [], defaultdict[str, list[str]](list)
    with gzip.open(path, "rt") as lines:
        for event in map(json.loads, lines):
            if event["event"] == "item":
                fields = {field["name"]: field["value"] for field in event["fields"]}
                title, tags = fields.pop("title", None), fields.pop("tags", [])
                items.append(
                    ItemEvent(item_id=event["item"], time=START, title=title, tags=tags, features=fields)
                )
            elif event["event"] == "ranking":
                slates.append(
                    Slate(event["user"], [each["id"] for each in event["items"]], clicks[event["id"]])
                )
            elif event["event"] == "interaction":
                clicks[event["ranking"]].append(event["item"])
    return items, slates


def by_policy(items: list[ItemEvent], slates: list[Slate], config: Config) -> Iterator[list[str]]:
    loop = Loop(config)
    for item in items:
        loop.handle(item)
    for number, slate in enumerate(slates):
        time, request_id, shown = START + PACE * number, str(number), slate.item_ids
        loop.advance(time)
        request = Request(
            request_id=request_id, user_id=slate.user_id, time=time, candidates=shown, size=len(shown)
        )
        answer = loop.decider.preview(request, "main")
        assert answer.trace
        ours = answer.trace.shown
        yield ours.item_ids
        # The clicks were on the file's order, so that is the decision to learn from.
        priors = dict(zip(ours.item_ids, ours.priors, strict=True))
        positions = list(range(1, len(shown) + 1))
        seen = DecisionRecord(request_id, slate.user_id, "main", time, shown, positions)
        seen.priors = [priors[item_id] for item_id in shown]
        loop.handle(seen)
        for item_id in slate.clicked:
            loop.handle(Click(item_id=item_id, request_id=request_id, time=time + 1))


def by_click_rate(slates: list[Slate]) -> Iterator[list[str]]:
    shown, clicked, rate = Counter[str](), Counter[str](), 0.0
    for slate in slates:
        rates = {
            item: (clicked[item] + SMOOTHING * rate) / (shown[item] + SMOOTHING) for item in slate.item_ids
        }
        yield sorted(rates, key=lambda item: -rates[item])
        shown.update(slate.item_ids)
        clicked.update(set(slate.clicked))
        rate = clicked.total() / shown.total()


def ndcg(order: list[str], slate: Slate) -> float:
    clicked = set(slate.clicked)
    gain = sum(discount for item, discount in zip(order, DISCOUNTS, strict=False) if item in clicked)
    return float(gain / DISCOUNTS[: len(clicked)].sum())


def main(
    events: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    window: Annotated[float, typer.Option(help="Seconds until a slate's zeros are learned.")] = PACE / 2,
    tuning: Annotated[
        bool, typer.Option(help="Leave out the last fifth, and report the one before.")
    ] = False,
) -> None:
    items, slates = load(events)
    fifth = len(slates) // 5
    slates = slates[:-fifth] if tuning else slates
    config = Config.model_validate({"slate": {"explanation_tags": 0}, "join": {"window": window}})
    rankers = {
        "The file's order": (slate.item_ids for slate in slates),
        "Smoothed click rate": by_click_rate(slates),
        "O³ERS": by_policy(items, slates, config),
    }
    print("| Order | NDCG@10 |\n| --- | ---: |")
    for name, orders in rankers.items():
        scored = list(zip(orders, slates, strict=True))[-fifth:]
        print(f"| {name} | {Estimate.of([ndcg(*each) for each in scored if each[1].clicked])} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
