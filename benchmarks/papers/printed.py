"""Clouds as the O³ERS paper makes them. Slateloop's own start from counts, under every variant."""

import numpy as np

from policy.candidates import Candidates, KeyIndex, Keys
from policy.worlds.base import Visit, World
from schemas.config import Config
from schemas.config.loop import SlateConfig
from schemas.events import Click, ItemEvent, TagEvent, UserEvent
from schemas.tags import tag_key
from streams.offline.simulation.measures import CLOUD
from streams.offline.simulation.run import configured_for
from streams.offline.simulation.stages import Stages
from streams.offline.simulation.trials import Trial


class PrintedClouds(Stages):
    """The best tags by Equation 10 alone, out of all that have been used so far."""

    def __init__(self, config: Config, hand_over: float | None) -> None:
        super().__init__(config, None, hand_over)
        [self._model] = self.loop.models.values()
        self._keys = KeyIndex()

    def handle(self, event: ItemEvent | UserEvent | Click | TagEvent) -> None:
        super().handle(event)
        if isinstance(event, TagEvent):
            for tag in event.tags:
                self._keys.add(tag_key(tag))

    def cloud(self, visit: Visit, item_id: str) -> list[str]:
        if not (keys := self._keys.ids):
            return []
        # The paper's model reads no features.
        user_size, item_size = self._model.spec.sizes
        item = Candidates.of([item_id], np.zeros((1, item_size), np.float32)).take(
            np.zeros(len(keys), np.intp)
        )
        tags = Keys(self._keys, np.arange(len(keys)))
        fit = self._model.policy.tag_affinity(visit.user_id, np.zeros(user_size, np.float32), item, tags)
        return [keys[place] for place in np.argsort(-fit)[:CLOUD]]


class PrintedTrial(Trial):
    def recommender(self, world: World) -> PrintedClouds:
        quiet = self.config.model_copy(update={"slate": SlateConfig(explanation_tags=0)})
        return PrintedClouds(configured_for(world, quiet), world.hand_over)
