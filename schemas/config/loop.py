"""How slates are made, joined, explained and learned from."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field

from schemas import limits
from schemas.config.features import SetReference
from schemas.config.section import Section
from schemas.fields import Duration, Reward

EXTERNAL = "external"


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


Period = Annotated[Duration, AfterValidator(_positive)]


class SlateConfig(Section):
    size: int = Field(default=14, ge=1, le=limits.SLATE)
    candidates: int = Field(default=1024, ge=1, le=limits.CANDIDATES)
    explanation_tags: int = Field(default=10, ge=0, le=50)
    cooldown: Duration = 3600.0
    cooldown_scope: Literal["user", "everyone"] = "user"
    max_item_age: Period | None = None
    shown_cooldown: Duration | None = None
    max_per_author: int | None = Field(default=None, ge=1)
    max_request_age: Period | None = None


class JoinConfig(Section):
    window: Period = 600.0
    late: Duration = 86400.0
    max_future: Duration = 300.0
    require_seen: bool = False
    rule: Literal["first", "max", "sum"] = "first"
    rewards: dict[str, Reward] = {}


class CloudsConfig(Section):
    blocklist: tuple[str, ...] = ()
    min_taggers: int = Field(default=1, ge=1)
    suggestions: bool = True


class ExperimentConfig(Section):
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

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
