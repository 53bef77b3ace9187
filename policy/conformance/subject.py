"""The policy under test, and how to feed and question it without the rest of the loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from policy.arrays import Floats, Vectors
from policy.bandits.registry import parameters_of
from policy.base import Query, Sizes
from policy.candidates import Candidates
from policy.model import Model, ModelSpec
from schemas.config.loop import PolicyConfig
from schemas.log import Observation, OutcomeKind

FEATURES = "conformance"  # the feature set's key


@dataclass(frozen=True)
class History:
    """Impressions, one to a row."""

    item_vectors: Vectors  # (catalogue, item_size)
    users: Vectors  # (n, user_size)
    items: Any  # (n,) rows of the catalogue
    rewards: Floats  # (n,)


# From the parameters, a history and a user's vector: the score that each item of the catalogue should have.
BatchSolve = Callable[[Any, History, Vectors], Floats]


@dataclass(frozen=True)
class Subject:
    """A kind of policy with its parameters, as the checks build it."""

    kind: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    updates: int = 3_000  # nearly collinear ones
    batch_solve: BatchSolve | None = None

    def model(self, sizes: Sizes, evict_after: float | None = None) -> Model:
        config = PolicyConfig.model_validate({**self.parameters, "kind": self.kind})
        parameters = parameters_of(self.kind, config).model_dump(mode="json")
        return Model(
            ModelSpec(
                kind=self.kind, parameters=parameters, features=FEATURES, sizes=sizes, evict_after=evict_after
            )
        )


def unit(vectors: ArrayLike) -> Vectors:
    """Scaled to length 1, as features are. Zeros stay zeros."""
    lengths = np.linalg.norm(np.asarray(vectors), axis=-1, keepdims=True)
    return np.asarray(np.asarray(vectors) / np.where(lengths > 0, lengths, 1), np.float32)


def outcome(
    request_id: str,
    time: float,
    user_id: str | None,
    user: Vectors,
    item_ids: Sequence[str],
    items: Vectors,
    rewards: Sequence[float],
    correction: bool = False,
) -> Observation:
    kind: OutcomeKind = "correction" if correction else "click" if any(rewards) else "timeout"
    # One position for all, so that the order of `item_ids` is not taken for position bias.
    positions, vectors = [1] * len(item_ids), {FEATURES: (user.tobytes(), items.tobytes())}
    return Observation(
        request_id,
        user_id,
        "main",
        kind,
        time,
        time,
        list(item_ids),
        positions,
        list(map(float, rewards)),
        vectors,
    )


def scores_of(
    model: Model, user_id: str | None, user: Vectors, candidates: Candidates, seed: int = 0
) -> Floats:
    return model.policy.score(Query(user_id, user, candidates, np.random.default_rng(seed)))
