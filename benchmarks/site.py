"""The closed loop on a simulated site: position bias, new items, a busy site, and how widely the catalogue gets shown.

python -m benchmarks.site
"""

from collections import Counter
from typing import Annotated, Any

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from policy.worlds.base import Visit
from policy.worlds.site import Site
from schemas.config import Config
from streams.offline.simulation.measures import Estimate
from streams.offline.simulation.run import configured_for, play, simulate
from streams.offline.simulation.stages import Stages

FIRST_SEED = 101  # nothing was tuned on it, or on those after it
GOOD = 0.95  # a good item's quality is above this share of items'
FOUND = 100  # impressions
BUSY_PACE = 0.6  # seconds between visits, so that a window holds 1,000 slates


class Watched(Stages):
    """The real stages, which also keep each slate."""

    def __init__(self, world: Site, config: Config) -> None:
        super().__init__(configured_for(world, config), None, None)
        self.slates: list[list[int]] = []

    def decide(self, visit: Visit) -> tuple[list[str], list[str]]:
        slate, _ = super().decide(visit)
        self.slates.append([int(item_id) for item_id in slate])
        return slate, visit.offered  # so that random's reward is that of the whole catalogue


def measure(world: Site, rounds: int, **policy: Any) -> dict[str, float]:
    """New items are those that arrive in the middle half of the run, once the loop has its favourites."""
    config = Config.model_validate({"slate": {"explanation_tags": 0}, "policies": {"main": policy}})
    stages = Watched(world, config)
    run, slates, quarter = play(world, stages, rounds, 0.0, 0.0), np.array(stages.slates), rounds // 4
    first, last = (world.first_items + visits // world.visits_per_item for visits in (quarter, 3 * quarter))
    quality = world.quality(world.first_items + rounds // world.visits_per_item + 1)
    shown = np.bincount(slates.ravel(), minlength=len(quality))[first:last]
    good = quality[first:last] > np.quantile(quality, GOOD)
    early = [item for item, _ in Counter(slates[:quarter].ravel().tolist()).most_common(10)]
    return {
        "Reward ÷ random's": run.value("reward_ratio"),
        "In the last quarter": run.value("reward_ratio", 0.75),
        "New items shown at all": float(np.mean(shown > 0)),
        "Good new items found": float(np.mean(shown[good] >= FOUND)),
        "Other new items shown as often": float(np.mean(shown[~good] >= FOUND)),
        "Last quarter: share of the first quarter's top ten": float(np.isin(slates[-quarter:], early).mean()),
        "Last quarter: share of items that arrived": float(np.mean(slates[-quarter:] > world.first_items)),
        "Last quarter: distinct items": len(np.unique(slates[-quarter:])),
    }


def fixed_catalogue(kind: str, corrected: bool, seeds: range) -> Estimate:
    """Reward ÷ random's under position bias, where no item arrives."""
    policies = {"main": {"kind": kind, "position_bias": corrected}}
    config = Config.model_validate({"slate": {"explanation_tags": 0}, "policies": policies})
    worlds = [Site(seed, visits_per_item=2 * Site.rounds) for seed in seeds]
    return Estimate.of([simulate(world, config).value("reward_ratio") for world in worlds])


def main(
    rounds: Annotated[int, typer.Option(min=1_000)] = 20_000,
    kind: Annotated[str, typer.Option(help="The kind of policy.")] = "o3ers",
    runs: Annotated[int, typer.Option(min=2, help="For each column, with a seed each.")] = 3,
) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + runs)
    columns = {
        f"{'Bias' if bias else 'No bias'}, {'corrected' if corrected else 'not corrected'}": [
            measure(Site(seed, position_bias=bias), rounds, kind=kind, position_bias=corrected)
            for seed in seeds
        ]
        for bias in (1.0, 0.0)
        for corrected in (True, False)
    }
    columns["No bias, busy"] = [
        measure(Site(seed, position_bias=0.0, pace=BUSY_PACE), rounds, kind=kind) for seed in seeds
    ]
    print(f"| | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for name in next(iter(columns.values()))[0]:
        cells = (str(Estimate.of([run[name] for run in column])) for column in columns.values())
        print(f"| {name} | {' | '.join(cells)} |")
    fixed = f"{fixed_catalogue(kind, True, seeds)} | {fixed_catalogue(kind, False, seeds)}"
    print(f"| Reward ÷ random's over {Site.rounds:,} visits, with no new items | {fixed} | | | |")


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
