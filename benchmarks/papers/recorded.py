"""A trial that also records what its recommender cost, and how often its guessed tags were right."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.papers.bare import Bare
from benchmarks.papers.scaled import Part
from policy.bandits.registry import policy_class
from policy.worlds.base import Visit, World
from schemas.config.loop import PolicyConfig
from schemas.events import Click, ItemEvent, TagEvent, UserEvent
from schemas.tags import tag_key
from streams.offline.simulation.measures import STEPS, Run
from streams.offline.simulation.run import Recommender, play
from streams.offline.simulation.stages import Stages
from streams.offline.simulation.trials import Trial

BATCHES = 5  # an offline model is fitted again after each of this many equal parts of a run

Driver = Literal["stages", "bare", "clouds"]


@dataclass(frozen=True)
class RecordedTrial(Trial):
    """`driver` is the real stages, a policy by itself, or the stages with no slates, where only clouds matter."""

    driver: Driver = "stages"

    def recommender(self, world: World) -> Recommender:
        if self.driver != "bare":
            return super().recommender(world)
        keys = self.config.policies["p"].model_dump()
        fields = policy_class(keys["kind"]).parameters_type.model_fields
        if "batch" in fields:
            keys["batch"] = -(-(self.scenario.rounds or world.rounds) // BATCHES)
        if "contacts" in fields and isinstance(self.scenario, Part):
            keys["contacts"] = self.scenario.contacts()
        return Bare(PolicyConfig.model_validate(keys), world)

    def run(self) -> Run:
        scenario = self.scenario
        with threadpool_limits(1):
            world = scenario.build(self.seed, self.config)
            recorder = _Recorder(self.recommender(world), world, self)
            run = play(world, recorder, scenario.rounds, scenario.delay, scenario.tag_sparsity)
        seconds = np.array(recorder.seconds[1:])
        marks = np.linspace(0, len(seconds), STEPS + 1).round().astype(int)
        recorded = {
            "seconds": np.append(0, seconds.cumsum())[marks].tolist(),
            "longest_late_round": [seconds[len(seconds) * 2 // 3 :].max()],
            "guesses": [recorder.guesses],
            "right_guesses": [recorder.right],
        }
        return replace(run, totals=run.totals | recorded)


class _Recorder:
    """Stands between a world and a recommender. The likes of users whose tags are hidden pass as interactions."""

    def __init__(self, inner: Recommender, world: World, trial: RecordedTrial) -> None:
        self._inner, self._decides = inner, trial.driver != "clouds"
        self._hidden: set[str] = getattr(world, "hidden", set())
        self._liked: Click | None = None
        self.seconds = [0.0]  # before the first round, and then for each
        self.guesses = self.right = 0

    def handle(self, event: ItemEvent | UserEvent | Click | TagEvent) -> None:
        if not (isinstance(event, TagEvent) and event.user_id in self._hidden):
            self._timed(self._inner.handle, event)

    def decide(self, visit: Visit) -> tuple[list[str], list[str]]:
        if self._liked:
            self.handle(self._liked)
            self._liked = None
        if visit.user_id in self._hidden:
            item_id = visit.offered[visit.means(visit.offered).argmax()]
            self._liked = Click(item_id=item_id, user_id=visit.user_id, time=visit.time)
        self.seconds.append(0.0)
        return self._timed(self._inner.decide, visit) if self._decides else ([], visit.offered)

    def cloud(self, visit: Visit, item_id: str) -> list[str]:
        if not isinstance(self._inner, Stages):
            return self._timed(self._inner.cloud, visit, item_id)
        tags = self._timed(self._inner.tags, visit, item_id)
        guessed = {tag_key(tag["tag"]) for tag in tags if tag.get("suggested")}
        self.guesses += len(guessed)
        self.right += len(guessed & visit.truth.item_tags)
        return [tag_key(tag["tag"]) for tag in tags]

    def _timed(self, work: Callable[..., Any], *arguments: Any) -> Any:
        started = time.thread_time()
        result = work(*arguments)
        self.seconds[-1] += time.thread_time() - started
        return result
