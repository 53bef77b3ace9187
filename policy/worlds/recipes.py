"""A small recipe site, for the demo: its items and tags can be read, and its tastes are quick to learn."""

from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np

from policy.arrays import Floats
from policy.worlds.base import FULL_CLOUDS, PACE, START, CloudTruth, Visit, World, WorldEvent
from schemas.events import ItemEvent, TagEvent, UserEvent
from schemas.tags import tag_key

# Each word of a title, and the tags that visitors give for it.
STYLES = {
    "spicy": ("fiery", "chilli"),
    "smoky": ("barbecue", "charred"),
    "creamy": ("comfort food", "rich"),
    "lemony": ("fresh", "zesty"),
}
MAINS = {
    "lentil": ("vegan", "cheap"),
    "mushroom": ("vegetarian", "earthy"),
    "chicken": ("family meal", "protein"),
    "salmon": ("seafood", "light"),
    "beef": ("hearty", "weekend"),
}
DISHES = {
    "stew": ("one-pot", "winter"),
    "salad": ("lunch box", "summer"),
    "noodles": ("quick", "weeknight"),
    "pie": ("baking", "leftovers"),
}
SLATE = 3
TAG_CHANCE = 0.15  # of a click
CLICK_DELAY = 4 * PACE  # means
TAG_DELAY = 30 * PACE


class Recipes(World):
    """Each visitor has a favourite main ingredient, which their profile states, and an unstated style.

    About one click in twelve comes after its window.
    """

    rounds = 4_000

    def __init__(self, seed: int, users: int = 60) -> None:
        self.seed = seed
        self.settings = FULL_CLOUDS | {"slate": {"size": SLATE, "cooldown": 0}, "join": {"window": 10 * PACE}}
        rng = np.random.default_rng([seed, 6])
        self.recipes = {"-".join(words): words for words in product(STYLES, MAINS, DISHES)}
        self.tastes = [(str(rng.choice(list(STYLES))), str(rng.choice(list(MAINS)))) for _ in range(users)]
        appeal = rng.normal(0, 0.6, len(self.recipes))
        self.chances: list[dict[str, float]] = []
        for style, main in self.tastes:
            fit = np.array([1.2 * (s == style) + 2.2 * (m == main) for s, m, _ in self.recipes.values()])
            chances = 1 / (1 + np.exp(3.6 - appeal - fit))
            self.chances.append(dict(zip(self.recipes, chances.tolist(), strict=True)))

    def _events(self) -> Iterator[WorldEvent]:
        for item_id, (style, main, dish) in self.recipes.items():
            yield ItemEvent(
                item_id=item_id,
                time=START,
                title=f"{style} {main} {dish}".capitalize(),
                features={"style": style, "main": main, "dish": dish},
                tags=[STYLES[style][0], MAINS[main][0], DISHES[dish][0]],
            )
        for user, (_, main) in enumerate(self.tastes):
            yield UserEvent(user_id=f"visitor-{user}", time=START, features={"favourite": main})
        rng = np.random.default_rng([self.seed, 7])
        for number in count():
            yield _RecipeVisit(self, number, int(rng.integers(len(self.tastes))), rng)


class _RecipeVisit(Visit):
    """A look at the recipes, answered by the visitor's tastes."""

    def __init__(self, world: Recipes, number: int, user: int, rng: np.random.Generator) -> None:
        super().__init__(world, number, f"visitor-{user}", list(world.recipes), given=False)
        self._world = world
        self._chances = world.chances[user]
        style, main = world.tastes[user]
        self._words = {*STYLES[style], *MAINS[main]}
        self._click_luck, self._tag_luck = rng.random((2, SLATE))
        self.click_delay = rng.exponential(CLICK_DELAY)
        self.tag_delay = self.click_delay + rng.exponential(TAG_DELAY)
        # Clouds are judged on a recipe with the favourite ingredient, whatever is shown.
        judged = f"{rng.choice(list(STYLES))}-{main}-{rng.choice(list(DISHES))}"
        self.truth = CloudTruth(judged, set(map(tag_key, self._tags(judged))), set(map(tag_key, self._words)))

    def _tags(self, item_id: str) -> list[str]:
        style, main, dish = self._world.recipes[item_id]
        return [*STYLES[style], *MAINS[main], *DISHES[dish]]

    def means(self, item_ids: Sequence[str]) -> Floats:
        return np.array([self._chances[item_id] for item_id in item_ids])

    def rewards(self, slate: Sequence[str], means: Floats) -> Floats:
        return np.asarray(self._click_luck[: len(slate)] < means, dtype=float)

    def taggings(self, slate: Sequence[str], rewards: Floats) -> list[TagEvent]:
        events = []
        for item_id, reward, luck in zip(slate, rewards, self._tag_luck, strict=False):
            if reward and luck < TAG_CHANCE:
                tags = self._tags(item_id)
                events.append(self.tagging(item_id, [tag for tag in tags if tag in self._words] or tags[-1:]))
        return events
