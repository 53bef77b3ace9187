"""How slates are made, joined, explained and learned from."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema

from schemas import limits
from schemas.config.features import SetReference
from schemas.config.section import Section
from schemas.fields import Duration, Reward, Text
from schemas.filters import ItemFilter
from schemas.times import parse_duration

EXTERNAL = "external"


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


def _duration_or_forever(value: object) -> float:
    return math.inf if value in ("forever", math.inf) else parse_duration(value)


Period = Annotated[Duration, AfterValidator(_positive)]
OpenDuration = Annotated[
    float,
    PlainValidator(_duration_or_forever),
    PlainSerializer(lambda seconds: "forever" if seconds == math.inf else seconds),
    WithJsonSchema(
        {"type": ["string", "number"], "description": 'Seconds, text such as "10m", or "forever"'}
    ),
]
Cap = Annotated[int, Field(ge=1)]


class SlateConfig(Section):
    """How a slate is made, where its request names no placement."""

    size: int = Field(default=14, ge=1, le=limits.SLATE)
    candidates: int = Field(default=1024, ge=1, le=limits.CANDIDATES)
    explanation_tags: int = Field(default=10, ge=0, le=50)
    retrieval: Literal["auto", "sample"] = "auto"
    cooldown: OpenDuration = 3600.0
    cooldown_scope: Literal["user", "everyone"] = "user"
    max_item_age: Annotated[OpenDuration, AfterValidator(_positive)] | None = None
    shown_cooldown: Duration | None = None
    max_per_author: Cap | None = None
    max_per: dict[Text, Cap] = {}
    max_request_age: Period | None = None

    @property
    def caps(self) -> dict[str, int]:
        """The most items in a slate that may share a value, by field."""
        by_author = [cap for cap in (self.max_per_author, self.max_per.get("author_id")) if cap]
        return self.max_per | {"author_id": min(by_author)} if by_author else self.max_per


class PlacementConfig(SlateConfig):
    """One surface of a site. A key that it leaves out is as in `[slate]`."""

    item_filter: ItemFilter | None = None


class JoinConfig(Section):
    """`[join]`: how long a slate waits for clicks, and what they earn."""

    window: Period = 600.0
    late: Duration = 86400.0
    max_future: Duration = 300.0
    require_seen: bool = False
    rule: Literal["first", "last", "max", "sum"] = "first"
    rewards: dict[str, Reward] = {}

    @property
    def remembered(self) -> float:
        """How long a slate, an event id or a session is kept."""
        return self.window + self.late


class CloudsConfig(Section):
    """`[clouds]`: which tags may be shown as reasons."""

    blocklist: tuple[str, ...] = ()
    min_taggers: int = Field(default=1, ge=1)
    suggestions: bool = True
    min_chance: float = Field(default=0.1, ge=0, le=1)


class ExperimentConfig(Section):
    """`[experiment]`: how users are split between policies."""

    salt: str = "slateloop"


class PolicyConfig(Section):
    """Any other key is a parameter of the kind, which checks it."""

    model_config = ConfigDict(extra="allow")

    kind: str = "o3ers"
    share: float = Field(default=1.0, ge=0, le=1)
    learn_from: Literal["all", "own"] = "all"
    epsilon: float | None = Field(default=None, ge=0, le=1)
    features: SetReference | None = None
    evict_after: Period | None = None
    position_bias: bool = True

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
