"""A world and its conditions, by name: small enough to hand to another process."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from infra.datasets.load import load_dataset
from policy.worlds.base import World
from policy.worlds.dataset import Dataset
from policy.worlds.feed import Audience, Feed
from policy.worlds.latent import LatentWorld
from policy.worlds.photos import photo_audience
from policy.worlds.protocols import OneAmongMany, RatedItems
from policy.worlds.recipes import Recipes
from policy.worlds.site import Site
from policy.worlds.tag_features import with_tag_features
from schemas.config import Config
from schemas.errors import UserError
from streams.offline.simulation.trained import trained_audience

WorldName = Literal["recipes", "latent", "feed", "site", "1+24", "1+24-hard", "rated", "rated-once"]
KnownFeatures = Literal["all", "no-images", "none", "leaky-tags"]

_ON_DATA = ("1+24", "1+24-hard", "rated", "rated-once")


@dataclass(frozen=True)
class Scenario:
    """Says which world to build, and how feedback reaches the policy."""

    world: WorldName
    data: Path | None = None
    posters: Path | None = None
    click_model: Path | None = None
    features: KnownFeatures = "all"  # what policies are told of users and items
    dimension: int | None = None  # of the latent world's truth
    rounds: int | None = None
    delay: float = 0.0
    tag_sparsity: float = 0.0

    def __post_init__(self) -> None:
        on_data = self.world in _ON_DATA or self.click_model is not None
        unfit = {
            "--click-model": self.click_model and self.world != "feed",
            "--data": self.data and not on_data,
            "--posters": self.posters and not on_data,
            "--dimension": self.dimension and self.world != "latent",
            f"--features {self.features}": self.features in ("none", "leaky-tags")
            and self.world not in _ON_DATA,
        }
        for option, wrong in unfit.items():
            if wrong:
                raise UserError(f"the world {self.world} has no use for {option}; drop it, or change --world")
        if on_data and not self.data:
            raise UserError(f"the world {self.world} needs users and items; name a data set with --data")

    @property
    def title(self) -> str:
        notes = {
            "no-images": "without images",
            "none": "without features",
            "leaky-tags": "with tag features that leak the future",
        }
        parts = [
            f"{self.world} on {self.data.resolve().name}" if self.data else self.world,
            self.click_model and f"clicks from {self.click_model.name}",
            self.dimension and f"dimension {self.dimension}",
            notes.get(self.features),
            self.delay and f"feedback {self.delay:g} s late on average",
            self.tag_sparsity and f"{self.tag_sparsity:.0%} of taggings lost",
        ]
        return ", ".join(str(part) for part in parts if part)

    def build(self, seed: int, config: Config) -> World:
        if self.world == "recipes":
            return Recipes(seed)
        if self.world == "site":
            return Site(seed)
        if self.world == "latent":
            return LatentWorld(seed, self.dimension or 10)
        if self.world == "feed":
            return Feed(self._audience(config), seed, images=self.features == "all")
        assert self.data
        data = _dataset(self.data, self.posters if self.features == "all" else None, self.features)
        return protocol(self.world, data, seed)

    def _audience(self, config: Config) -> Audience:
        """One for all seeds, as the survey has one click model for all its trials."""
        if self.click_model and self.data:
            return trained_audience(self.click_model, self.data, self.posters, config)
        return _built_in_audience()


def protocol(world: WorldName, data: Dataset, seed: int) -> World:
    if world.startswith("rated"):
        return RatedItems(data, seed, repeats=world == "rated")
    return OneAmongMany(data, seed, hard=world == "1+24-hard")


def default_world(data: Path | None, click_model: Path | None) -> WorldName:
    return "feed" if click_model else "1+24" if data else "recipes"


@cache
def _built_in_audience() -> Audience:
    return photo_audience(0)


@lru_cache(maxsize=1)
def _dataset(path: Path, posters: Path | None, features: KnownFeatures) -> Dataset:
    data = load_dataset(path, posters)
    if features == "leaky-tags":
        return with_tag_features(data)
    return data.without_features() if features == "none" else data
