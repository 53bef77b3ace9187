"""One run: a world's visitors meet a recommender, and their feedback comes back to it."""

import heapq
import time
from collections.abc import Mapping
from itertools import count
from typing import Protocol

import numpy as np

from policy.features.base import FeatureSet
from policy.worlds.base import Visit, World
from schemas.config import Config
from schemas.events import Click, ItemEvent, TagEvent, UserEvent
from streams.offline.simulation.baseline import Baseline
from streams.offline.simulation.measures import Run, Tally, score_cloud
from streams.offline.simulation.stages import Stages

__all__ = ["simulate", "simulate_baseline"]


class Recommender(Protocol):
    """What a simulation needs of the stages, or of a baseline in their place."""

    def handle(self, event: ItemEvent | UserEvent | Click | TagEvent) -> None: ...

    def decide(self, visit: Visit) -> tuple[list[str], list[str]]:
        """The slate, and the candidates that it was chosen from."""

    def cloud(self, visit: Visit, item_id: str) -> list[str]:
        """The tag keys that the visitor would be shown on this item."""


def simulate(
    world: World,
    config: Config,
    rounds: int | None = None,
    *,
    delay: float = 0.0,
    tag_sparsity: float = 0.0,
    feature_sets: Mapping[str, FeatureSet] | None = None,
) -> Run:
    """Runs the real stages.

    Each click and tagging comes later by an exponential time with a mean of `delay` seconds, and the share
    `tag_sparsity` of the taggings never comes. `feature_sets` are by policy, and by default the configured.
    """
    stages = Stages(configured_for(world, config), feature_sets, world.hand_over)
    return play(world, stages, rounds, delay, tag_sparsity)


def simulate_baseline(
    world: World, config: Config, rounds: int | None = None, *, delay: float = 0.0, tag_sparsity: float = 0.0
) -> Run:
    """Greedy popularity's slates and smoothed counts' clouds, on the visits that `simulate` meets."""
    return play(world, Baseline(world, configured_for(world, config).slate), rounds, delay, tag_sparsity)


def configured_for(world: World, config: Config) -> Config:
    """The world's settings stand wherever the configuration sets none of its own."""
    tables = {}
    for name, settings in world.settings.items():
        table = getattr(config, name)
        tables[name] = type(table).model_validate(settings | table.model_dump(exclude_unset=True))
    return config.model_copy(update=tables)


def play(world: World, recommender: Recommender, rounds: int | None, delay: float, sparsity: float) -> Run:
    started = time.process_time()
    # Two streams, so that the taggings that are lost don't depend on a policy's clicks.
    delays, losses = np.random.default_rng([world.seed, 8]).spawn(2)
    pending: list[tuple[float, int, Click | TagEvent]] = []
    order = count()
    tally = Tally()
    for event in world.events(rounds):
        while pending and pending[0][0] <= (event.time or 0.0):
            recommender.handle(heapq.heappop(pending)[2])
        if not isinstance(event, Visit):
            recommender.handle(event)
            continue
        response = event.respond(*recommender.decide(event))
        truth = event.truth
        cloud = score_cloud(recommender.cloud(event, truth.item_id), truth) if truth else None
        tally.add(response, event.cold, cloud)
        feedback: list[Click | TagEvent] = [*response.clicks]
        feedback += [tagging for tagging in response.tags if losses.random() >= sparsity]
        for late in feedback:
            late.time = (late.time or event.time) + (delays.exponential(delay) if delay else 0.0)
            heapq.heappush(pending, (late.time, next(order), late))
    return tally.run(time.process_time() - started)
