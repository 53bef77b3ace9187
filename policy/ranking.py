"""From a request's candidates to their scores and possible slates. Deciders and `evaluate` share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.base import Query
from policy.model import Model
from policy.next_item import Profile
from policy.retrieval import uniform
from policy.retrieval.catalog import Catalog
from policy.slate import SlateDraw
from policy.variety import Caps
from policy.visitor import Visitor

_NUDGE = 1e-11  # of the largest score


@dataclass(slots=True)
class Choice:
    """What one slate is chosen from, for whom, and under which rules. A trace holds all of it."""

    visitor: Visitor
    time: float
    placement: str | None
    size: int
    rows: Rows  # the candidates' in the catalogue, and -1 for an unknown item
    given_ids: list[str] | None  # the candidates' ids, unless all come from the catalogue's pool
    pins: Mapping[int, int]  # from a position, counted from 0, to a place in `rows`
    caps: Mapping[str, int]  # the most items for one value, by field


class Ranking(NamedTuple):
    """One model's view of a choice."""

    query: Query
    scores: Floats
    slates: SlateDraw


def profile_of(model: Model, catalog: Catalog, visitor: Visitor, time: float) -> Profile:
    return model.next_item.profile(
        visitor, time, catalog.candidates(model.spec.features, np.empty(0, np.intp))
    )


def explores(model: Model, epsilon: float) -> bool:
    """Whether the policy is meant to show something else each time."""
    return epsilon > 0 or model.spec.kind == "uniform"


def rank(
    model: Model,
    epsilon: float,
    catalog: Catalog,
    choice: Choice,
    profile: Profile,
    user_vector: Vectors,
    rng: np.random.Generator,
) -> Ranking:
    """Scores the candidates. Whatever the policy, `similar_to` goes by likeness and disliked items come last."""
    visitor, rows, next_item = choice.visitor, choice.rows, model.next_item
    candidates = catalog.candidates(model.spec.features, rows, choice.given_ids)
    is_informed = len(rows) and (next_item.has_learned or profile.is_personal)
    priors = next_item.score(profile, candidates) if is_informed else np.zeros(len(rows))
    ages = choice.time - catalog.born(rows) if choice.given_ids is None else None
    free = max(choice.size - len(choice.pins), 1)
    earned = model.attribution.earned
    query = Query(visitor.user_id, user_vector, candidates, rng, priors, choice.placement, free, ages, earned)
    query.examination = model.positions.examination(choice.placement, list(range(1, free + 1)))
    scores = priors if visitor.similar_to or not len(rows) else model.policy.score(query)
    if not np.isfinite(scores.sum()):
        scores = np.nan_to_num(scores)
    if is_informed and choice.given_ids is None and not explores(model, epsilon):
        # Ties fall the same way on the visitor's next page.
        seed = uniform.steady_seed(visitor, choice.time, model.impressions)
        nudges = uniform.priorities(catalog.item_numbers, rows, *seed)
        scores = scores - nudges * (_NUDGE * (np.abs(scores).max() or 1))
    if len(profile.disliked) and (disliked := (rows[:, None] == profile.disliked).any(axis=1)).any():
        lowest = float(scores.min())
        scores = np.nan_to_num(np.where(disliked, lowest - max(abs(lowest), 1.0), scores))
    caps = _caps(catalog, choice) if choice.caps and len(rows) else None
    return Ranking(query, scores, SlateDraw(scores, choice.size, epsilon, rng, choice.pins, caps))


def _caps(catalog: Catalog, choice: Choice) -> Caps:
    fields = []
    for name, cap in choice.caps.items():
        places, keys = catalog.attributes.values(name, choice.rows)
        fields.append((places.searchsorted(np.arange(len(choice.rows) + 1)), keys, cap))
    return Caps.of(fields)
