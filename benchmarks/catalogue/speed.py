"""Interactions learned per CPU-second, on one thread, beside the plain neighbours of the accuracy benchmark.

python -m benchmarks.catalogue.speed DATA
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from threadpoolctl import threadpool_limits

from benchmarks.catalogue.baselines import Neighbours
from benchmarks.catalogue.data import DATA_SETS
from schemas.config import Config
from schemas.events import ItemEvent
from schemas.log import Interaction
from streams.loop import Loop
from streams.offline.simulation.catalogue.recommenders import ThroughLoop
from streams.offline.simulation.catalogue.stream import Taken, prepared

EVENTS = 300_000
WARM_UP = 1000  # interactions, which load the compiled code
CHECKPOINT_EVERY = 4000  # what 10,000 a second bring between a live learner's checkpoints


def rate(learn: Callable[[Any], object], events: Sequence[Any], save: Callable[[], object] = list) -> float:
    for event in events[:WARM_UP]:
        learn(event)
    began = time.thread_time()
    for first in range(WARM_UP, len(events), CHECKPOINT_EVERY):
        for event in events[first : first + CHECKPOINT_EVERY]:
            learn(event)
        save()
    return (len(events) - WARM_UP) / (time.thread_time() - began)


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    only: Annotated[list[str] | None, typer.Option(help="A data set; may repeat.")] = None,
) -> None:
    print(
        "| Data | The model | With its checkpoints | Join and model | Neighbours | The model ÷ neighbours |"
    )
    print("| --- |" + " ---: |" * 5)
    for name in only or ["ml-1m"]:
        stream = prepared(DATA_SETS[name].read(data / name), 101)[:EVENTS]
        taken = [event for event in stream if isinstance(event, Taken)]
        alone, saving, stages, neighbours = (
            Loop(Config()),
            Loop(Config()),
            ThroughLoop(Config()),
            Neighbours(),
        )
        for item in (event for event in stream if isinstance(event, ItemEvent)):
            for learn in (alone.handle, saving.handle, stages.learn, neighbours.learn):
                learn(item)
        entries, saved = [Interaction(*each) for each in taken], saving.models["main"]
        rates = [
            rate(alone.models["main"].apply, entries),
            rate(saved.apply, entries, saved.state.checkpoint),
            rate(stages.learn, taken),
            rate(neighbours.learn, taken),
        ]
        print(
            f"| {name} | {' | '.join(f'{each:,.0f}' for each in rates)} | {rates[0] / rates[-1]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
