"""What every world offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from policy.arrays import Floats
from schemas.events import Click, ItemEvent, Request, TagEvent, UserEvent

START = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
PACE = 60.0  # seconds between visits
# Clouds are scored on ten places, which a baseline always fills. So the unlikely guesses stay in.
FULL_CLOUDS: dict[str, dict[str, Any]] = {"clouds": {"min_chance": 0}}
# One item a round, whose outcome is known before the next: the setting of the papers' algorithms.
ROUND_BY_ROUND: dict[str, dict[str, Any]] = {
    "slate": {"size": 1, "cooldown": 0},
    "join": {"window": PACE / 2},
}


@dataclass(frozen=True, slots=True)
class CloudTruth:
    """What the visitor's cloud on one item is scored against, as tag keys."""

    item_id: str
    item_tags: Set[str]
    user_tags: Set[str]


@dataclass(frozen=True, slots=True)
class Response:
    """What a visitor did with a slate. The three expectations are sums over the slate."""

    rewards: list[float]  # by position
    clicks: list[Click]
    tags: list[TagEvent]
    expected: float
    best: float
    random: float


class Visit(ABC):
    """A request whose luck is already drawn, so that it can be answered at any time and in any order."""

    truth: CloudTruth | None = None
    cold = False  # the item to be found has hardly been liked before
    attention: Floats | None = None  # the chance that each position is examined, falling. None is 1 for all
    click_delay = 0.0  # seconds after the request
    tag_delay = 0.0

    def __init__(
        self, world: "World", number: int, user_id: str, offered: list[str], *, given: bool = True
    ) -> None:
        """`offered` is all that could be shown. If it is not `given`, the decider samples its own pool."""
        self.user_id = user_id
        self.time = START + number * world.pace
        self.offered = offered
        self.size: int = world.settings["slate"]["size"]
        self.request = Request.model_construct(
            type="request",
            request_id=f"visit-{world.seed}-{number}",  # which seeds the decider too
            user_id=user_id,
            time=self.time,
            context=None,
            candidates=offered if given else None,
            exclude=None,
            size=self.size,
        )

    @abstractmethod
    def means(self, item_ids: Sequence[str]) -> Floats:
        """Each item's expected reward."""

    def rewards(self, slate: Sequence[str], means: Floats) -> Floats:
        return means

    def taggings(self, slate: Sequence[str], rewards: Floats) -> list[TagEvent]:
        return []

    def bounds(self, candidates: Sequence[str]) -> tuple[float, float]:
        """The expected reward of the best slate out of `candidates`, and of a random one."""
        means = np.sort(self.means(candidates))
        top = means[-self.size :]
        if self.attention is None:
            return float(top.sum()), float(means.sum()) * len(top) / max(len(means), 1)
        attention = self.attention[: len(top)]
        return float(top[::-1] @ attention), float(means.sum() * attention.sum()) / max(len(means), 1)

    def respond(self, slate: Sequence[str], candidates: Sequence[str] | None = None) -> Response:
        """`candidates` are those that the slate was chosen from; by default, all that was offered."""
        means = self.means(slate)
        if self.attention is not None:
            means = means * self.attention[: len(slate)]
        rewards = self.rewards(slate, means)
        earned: list[float] = rewards.tolist()
        time = self.time + self.click_delay
        clicks = [
            Click(item_id=item_id, request_id=self.request.request_id, time=time, reward=reward)
            for item_id, reward in zip(slate, earned, strict=True)
            if reward
        ]
        best, random = self.bounds(self.offered if candidates is None else candidates)
        return Response(earned, clicks, self.taggings(slate, rewards), float(means.sum()), best, random)

    def tagging(self, item_id: str, tags: Sequence[str], reward: float | None = None) -> TagEvent:
        time = self.time + self.tag_delay
        return TagEvent(user_id=self.user_id, item_id=item_id, tags=list(tags), time=time, reward=reward)


WorldEvent = ItemEvent | UserEvent | Click | Visit  # the click is one outside any slate


class World(ABC):
    """The same seed gives the same events, however often they are asked for."""

    seed: int
    rounds: int  # its usual number of visits
    pace = PACE
    settings = ROUND_BY_ROUND  # the keys of the configuration that it is made for
    hand_over: float | None = None  # seconds between the models that the decider is given

    @abstractmethod
    def _events(self) -> Iterator[WorldEvent]: ...

    def events(self, rounds: int | None = None) -> Iterator[WorldEvent]:
        """Items, users, clicks and visits in time order, to the end of the `rounds`-th visit or of the data."""
        left = self.rounds if rounds is None else rounds
        for event in self._events():
            if left <= 0:
                return
            left -= isinstance(event, Visit)
            yield event
