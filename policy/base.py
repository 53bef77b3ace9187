"""What a policy is: it scores candidates, and learns from feedback."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from policy.arrays import Floats, Vectors
from policy.candidates import Candidates, Keys
from policy.state import State
from schemas.config.section import Section
from schemas.log import Tagging

__all__ = ["Feedback", "Parameters", "Policy", "Query", "Sizes"]


class Parameters(Section):
    """A kind's own keys in its table of the configuration."""


class Sizes(NamedTuple):
    """The lengths of a feature set's vectors."""

    user: int
    item: int


@dataclass(slots=True)
class Query:
    """One request, as a policy is asked to score it."""

    user_id: str | None
    user_vector: Vectors  # (sizes.user,)
    candidates: Candidates
    rng: np.random.Generator  # seeded from the request id
    # (n,) the next-item model's log(items × P(the visitor takes this one next)): 0 is an average item.
    priors: Floats | None = None
    placement: str | None = None
    size: int = 1  # how many will be shown
    ages: Floats | None = None  # (n,) seconds since each was published. None where the request named them
    earned: float = 1.0  # the share of the rewards learned that slates caused, the rest being coincidence
    examination: Floats | None = None  # (size,) as in `Feedback`, for the slate's positions in order


@dataclass(slots=True)
class Feedback:
    """One outcome: distinct items of one decision, with the vectors that it saw."""

    request_id: str
    user_id: str | None
    user_vector: Vectors  # (sizes.user,)
    item_ids: list[str]
    item_vectors: Vectors  # (n, sizes.item)
    rewards: Floats  # (n,)
    correction: bool = False  # the rewards are differences, on impressions that were learned before
    priors: Floats | None = None  # (n,) as the decision's `Query` had them
    positions: list[int] | None = None  # from 1
    placement: str | None = None
    # (n,) how much each position is looked at, as a share of its placement's first. None is 1 for all.
    # `rewards` are already divided by it, unless the kind `uses_examination` or has a `reward_range`.
    examination: Floats | None = None
    legacy: bool = False  # logged by 0.1.0. A table that its models lack must not learn from it
    waited: bool = False  # a click that was held back until its window closed. See `waits_for_zeros`


P = TypeVar("P", bound=Parameters)


class Policy(ABC, Generic[P]):
    """All that a policy learns lives in tables of `state`, which it declares in `__init__`.

    A decider holds a copy whose rows are loaded from outside, so `score` writes no table, and
    checks `Table.revision` before it trusts anything derived from one.
    """

    parameters_type: ClassVar[type[Parameters]] = Parameters
    default_epsilon: ClassVar[float] = 0.0
    # Configured rewards outside it are refused. An event can still carry one, which `learn` has to bear.
    reward_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # It allows for position bias itself, and wants rewards as they were.
    uses_examination: ClassVar[bool] = False

    def __init__(self, parameters: P, sizes: Sizes, state: State) -> None:
        self.parameters, self.sizes, self.state = parameters, sizes, state

    @property
    def waits_for_zeros(self) -> bool:
        """Whether a busy site's clicks are to be held back, and learned beside their slates' zeros."""
        return False

    @property
    def uses_priors(self) -> bool:
        """Whether its scores rise with `Query.priors`, so that a visitor's history can be any item's reason."""
        return False

    @property
    def weighs_tags(self) -> bool:
        """Whether clouds are to ask for `tag_affinity`."""
        return type(self).tag_affinity is not Policy.tag_affinity

    @abstractmethod
    def score(self, query: Query) -> Floats:
        """A finite score for each candidate, in an array that later calls leave alone. The highest are shown."""

    @abstractmethod
    def learn(self, feedback: Feedback) -> Floats | None:
        """Changes the state by `feedback` and the state alone: no clock, and no unseeded randomness.

        It may return the reward that it had expected of each item, in any unit. Then a ranking that suits each
        visitor is not mistaken for position bias.
        """

    def prepare_to_learn(self) -> None:
        """Called as a live learner starts, for slow set-up that would otherwise hold up the first outcome."""

    def learn_tags(self, tagging: Tagging) -> None:
        """For a policy whose ranking gains from tags. Clouds are kept for every kind without it."""

    def item_changed(self, item_id: str, vector: Vectors) -> None:
        """For a policy that keeps something derived from an item's features."""

    def picture_changed(self, item_id: str, metadata: Vectors | None) -> None:
        """For a policy that weighs pictures apart: the item's vector without its picture, if that differs."""

    def tag_affinity(
        self, user_id: str | None, user_vector: Vectors, items: Candidates, tags: Keys
    ) -> Floats | None:
        """For a policy with a model of tags: how well each tag fits this user, and the item in the same place."""
        return None
