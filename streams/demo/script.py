"""Who visits, how fast and for how long."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

from infra.datasets.load import load_dataset
from policy.worlds.base import World
from policy.worlds.protocols import OneAmongMany
from policy.worlds.recipes import Recipes
from schemas.config import Config
from schemas.config.loop import EXTERNAL, JoinConfig
from schemas.config.mapping import MappingConfig
from schemas.errors import UserError
from streams.offline.simulation.run import configured_for

# Events carry the wall clock's time, and a world's delays and windows pass this many times faster.
SPEED_UP = 300.0
_SEED = 101
_WATCHABLE_RATE = 250.0
_ENDLESS_RATE = 60.0
_SLOW_MACHINE_SECONDS = 25.0


@dataclass(frozen=True)
class Script:
    """The world of one demo, and its length and pace."""

    title: str
    world: World
    visits: int
    seconds: float  # whichever of the two runs out first ends it
    visits_per_second: float = math.inf
    # Visitors wait while this many slates are yet to be learned: feedback that piles up comes too late to help.
    most_unlearned: int = 1000

    def configure(self, config: Config) -> Config:
        """The user's policies and features, with what concerns their own platform set aside."""
        for name, policy in config.policies.items():
            if policy.kind == EXTERNAL and policy.share:
                raise UserError(f"policies.{name}: the demo has no external ranker; give it share = 0")
        slate = configured_for(self.world, config).slate.model_copy(update={"max_request_age": None})
        join = JoinConfig(window=self.world.settings["join"]["window"] / SPEED_UP)
        if self.visits == sys.maxsize and self.seconds == math.inf:
            # Slates are kept for as long as a click may come, and a day of them would fill a disk.
            join = join.model_copy(update={"late": join.late / SPEED_UP})
        # A real worker's port is not the demo's to take, nor are its metrics to be scraped as that worker's.
        worker = config.worker.model_copy(update={"metrics_host": "127.0.0.1", "metrics_port": 0})
        own = {"slate": slate, "join": join, "mapping": MappingConfig(), "worker": worker}
        return config.model_copy(update=own)


def script_for(data: Path | None, seconds: float | None) -> Script:
    if data:
        likes = OneAmongMany(load_dataset(data), _SEED)
        return Script(
            f"{likes.data.name}, each like among 24 others", likes, likes.rounds, seconds or math.inf
        )
    recipes = Recipes(_SEED)
    visits = sys.maxsize if seconds else recipes.rounds
    rate = _ENDLESS_RATE if seconds == math.inf else _WATCHABLE_RATE
    title = "a recipe site whose visitors click late and tag seldom"
    return Script(title, recipes, visits, seconds or _SLOW_MACHINE_SECONDS, rate)
