"""How faithful `because` is, and what reasons and clouds cost: python -m benchmarks.reasons DATA

DATA is a folder that holds ml-latest-small. Its films have their genres as catalogue tags, and its likes and
tags go through the real stages in time order. Requests are made along the last fifth.
"""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from infra.datasets.load import load_dataset
from policy.worlds.dataset import Dataset
from schemas.config import Config
from schemas.events import Click, Request, TagEvent
from streams.loop import Loop

REQUESTS = 300
BATCH = 30
TURNS = 9
HISTORIES = (2, 5, 20, 60)


def visits(loop: Loop, data: Dataset, seed: int) -> Iterator[tuple[Request, list[str]]]:
    """Teaches the loop, and stops now and then with a request and all that its user has liked."""
    for item in data.items:
        loop.handle(item.model_copy(update={"time": 0.0, "tags": (item.features or {}).get("genres")}))
    rng, liked = np.random.default_rng(seed), [[] for _ in data.users]
    likes = data.in_time_order(np.flatnonzero(data.liked), rng)
    stops = set(rng.choice(range(len(likes) * 4 // 5, len(likes)), REQUESTS, replace=False).tolist())
    for number, (user, item) in enumerate(
        zip(data.user[likes].tolist(), data.item[likes].tolist(), strict=True)
    ):
        who = {"user_id": data.users[user].user_id, "time": float(number)}
        if number in stops:
            yield Request(request_id=str(number), **who), liked[user]
        liked[user].append(data.items[item].item_id)
        loop.handle(Click(item_id=liked[user][-1], **who))
        if tags := data.tags.get((user, item)):
            loop.handle(TagEvent(item_id=liked[user][-1], tags=tags, **who))


def falls(loop: Loop, request: Request, history: list[str]) -> list[tuple[float, ...]]:
    """For each item with a reason: whether the first costs most, what it costs, and what the others do."""

    def ask(**fields: object) -> list[dict]:
        asked = request.model_copy(update={"user_id": None, **fields})
        return loop.decider.preview(asked, *loop.models).event["items"]

    slate = ask(recent_items=history, exclude=history)
    ids = [item["item_id"] for item in slate]
    shortened = [history[:k] + history[k + 1 :] for k in range(len(history))]
    whole, *others = (
        {item["item_id"]: item["score"] for item in ask(recent_items=each, candidates=ids)}
        for each in (history, *shortened)
    )
    rows = []
    for item in slate:
        lost = np.array([whole[item["item_id"]] - other[item["item_id"]] for other in others])
        if item["because"]:
            first = history.index(item["because"][0])
            rows.append((1, lost[first] == lost.max(), lost[first] > np.delete(lost, first).mean()))
        else:
            rows.append((0, 0, 0))
    return rows


def costs(loop: Loop, requests: list[Request]) -> list[float]:
    """The median CPU-seconds of a decision, its reasons and its clouds, in batches as a live decider makes them."""
    [model], spent = loop.models.values(), defaultdict(float)

    def timed(work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.thread_time()
            result = work(*arguments, **options)
            spent[work.__name__] += time.thread_time() - started
            return result

        return call

    model.next_item.because = timed(model.next_item.because)
    model.clouds.explain_as_json = timed(model.clouds.explain_as_json)
    loop.decider.prepare()
    gc.freeze()  # as a worker does, or one walk over the data set would be charged to whichever step it fell in
    turns = []
    for _ in range(TURNS):
        spent.clear()
        for first in range(0, len(requests), BATCH):
            timed(loop.decider.decide_all)(requests[first : first + BATCH], for_wire=True)
        turns.append([spent[name] / len(requests) for name in ("decide_all", "because", "explain_as_json")])
    return np.median(turns, axis=0).tolist()


def main(data: Annotated[Path, typer.Argument(exists=True, file_okay=False)], seed: int = 101) -> None:
    loop, requests, judged = Loop(Config()), [], {length: [] for length in HISTORIES}
    for number, (request, liked) in enumerate(visits(loop, load_dataset(data / "ml-latest-small"), seed)):
        requests.append(request)
        length = HISTORIES[number % len(HISTORIES)]
        if len(liked) >= length:
            judged[length] += falls(loop, request, liked[-length:])
    print("| History | Items | With a reason | Its first costs most | And more than the others' mean |")
    print("| ---: " * 5 + "|")
    for length, rows in judged.items():
        explained, best, better = np.sum(rows, axis=0)
        shares = (explained / len(rows), best / explained, better / explained)
        print(f"| {length} | {len(rows):,} | " + " | ".join(f"{share:.1%}" for share in shares) + " |")
    decision, reasons, clouds = 1e6 * np.array(costs(loop, requests))
    print(
        f"\nA decision takes {decision:.0f} µs, of which reasons {reasons:.0f} and clouds {clouds:.0f}: ",
        end="",
    )
    print(f"{(reasons + clouds) / decision:.0%}")


if __name__ == "__main__":
    typer.run(main)
