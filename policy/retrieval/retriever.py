"""From a request to its candidates: the filter first, and then the best that pass from several sources."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from policy.arrays import Rows, Vectors
from policy.base import Query
from policy.model import Model
from policy.next_item.profile import Profile
from policy.retrieval import bitmaps, uniform
from policy.retrieval.catalog import Catalog
from policy.retrieval.indexes import EmbeddingIndex, FeatureIndex
from policy.retrieval.picks import Picks
from policy.retrieval.vectors import VectorIndex
from policy.sampling import sample, seeded
from policy.visitor import Visitor
from schemas.filters import Filter

# Each source's share of the candidates. One that has fewer leaves the rest to the next, and last to a uniform sample.
_UNIFORM, _NEIGHBOURS, _TRENDS, _NEW, _EMBEDDINGS, _FEATURES, _POLICY = 0.05, 0.3, 0.1, 0.05, 0.25, 0.15, 0.1

LARGE = 50_000  # items. A larger catalogue's requests get a part of `slate.candidates`, to stay quick
_PART = 0.3
_PROBES = 128  # items that a policy scores to show what it likes
_RIDGE = 0.1
_NO_BIAS = np.float32(0)
_FADING = 0.8 ** np.arange(32, dtype=np.float32)  # the weights of a history's items


@dataclass(slots=True)
class Search:
    """What one request asks of retrieval."""

    policy: str
    model: Model
    visitor: Visitor
    profile: Profile
    user_vector: Vectors  # in the model's feature set
    time: float
    size: int  # of the slate
    count: int  # the most candidates
    blocked: Rows  # of the catalogue. They may repeat
    item_filter: Filter | None = None
    max_item_age: float | None = None
    method: Literal["auto", "sample"] = "auto"
    explores: bool = False  # the uniform share is to differ from one request to the next


class Retriever:
    """Finds the candidates for requests in one catalogue, for any number of models."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._features: dict[str, FeatureIndex] = {}
        self._embeddings: dict[str, EmbeddingIndex] = {}
        self._is_maintained = False
        self._rng = np.random.default_rng(0)

    def maintain(self, policy: str, model: Model, most: int | None = None) -> None:
        """Takes up to `most` changes into the indexes. Once a driver calls this, requests leave them to it."""
        self._is_maintained = True
        for index in self._indexes(policy, model):
            index.update(most)

    def retrieve(self, search: Search, rng: np.random.Generator) -> Rows:
        """Distinct rows that may be shown: all of them if there are at most `search.count`."""
        catalog, count = self._catalog, search.count
        eligible = catalog.eligible(search.item_filter, search.max_item_age, search.time)
        bitmaps.put_all(eligible, search.blocked, False)
        total = bitmaps.count(eligible)
        if search.method == "sample":
            age = search.max_item_age
            pool = catalog.pool(None if age is None else search.time - age)
            if search.item_filter:
                pool = pool[bitmaps.has_each(eligible, pool)]
            return sample(pool, count, np.unique(search.blocked), rng)
        if len(catalog.index.ids) > LARGE:
            count = min(count, max(int(count * _PART), 4 * search.size))
        if total <= count:
            rows = bitmaps.members(eligible, total)
            return rows[catalog.item_numbers[rows].argsort(kind="stable")]  # one order in every decider
        return self._from_sources(search, Picks(catalog, eligible, total, count), rng)

    def _from_sources(self, search: Search, picks: Picks, rng: np.random.Generator) -> Rows:
        catalog, model, profile = self._catalog, search.model, search.profile
        next_item = model.next_item
        seed = (
            (int(rng.integers(2**62)), 0.0)
            if search.explores
            else uniform.steady_seed(search.visitor, search.time, model.impressions)
        )
        features, embeddings = self._indexes(search.policy, model)
        for each in features, embeddings:
            each.update(0 if self._is_maintained else None)

        if search.explores or not search.visitor.similar_to:
            picks.take_uniform(picks.quota(_UNIFORM), *seed)
        if next_item.has_learned:
            if len(profile.history):
                picks.take_first(lambda most: next_item.neighbours(profile, most), picks.quota(_NEIGHBOURS))
            if not search.visitor.similar_to:
                picks.take_first(lambda most: next_item.popular(catalog.index, most), picks.quota(_TRENDS))
        history = profile.history[: len(_FADING)]
        weights = np.ones_like(_FADING) if search.visitor.similar_to else _FADING
        likeness = np.append(
            weights[: len(history)] @ catalog.vectors(model.spec.features, history), _NO_BIAS
        )
        liking = self._liking(search, seed) if model.impressions else 0 * likeness
        picks.take_new(features, likeness if likeness.any() else liking, picks.quota(_NEW))
        searches: list[tuple[VectorIndex, Vectors, float]] = [
            (embeddings, profile.query * next_item.has_learned, _EMBEDDINGS),
            (features, likeness, _FEATURES),
            (features, liking, _POLICY),
        ]
        searches = [each for each in searches if each[1].any()]
        shares = sum(share for *_, share in searches)
        for index, query, share in searches:
            picks.take_nearest(index, query, round(picks.left * share / shares))
            shares -= share
        picks.take_uniform(picks.left, seed[0] + 1, seed[1])
        return picks.rows()

    def _liking(self, search: Search, seed: tuple[int, float]) -> Vectors:
        """The direction among features in which the policy's scores rise, by a ridge regression on a sample."""
        size = search.model.spec.sizes.item
        if search.visitor.similar_to:
            return np.zeros(size + 1, np.float32)
        catalog, live = self._catalog, self._catalog.eligible(None)
        rows = uniform.by_trial(catalog.by_number, live, min(_PROBES, bitmaps.count(live)), *seed)
        probes = catalog.candidates(search.model.spec.features, rows)
        query = Query(search.visitor.user_id, search.user_vector, probes, seeded(self._rng, str(seed[0])))
        scores, vectors = np.nan_to_num(search.model.policy.score(query)), probes.vectors()
        scores = (scores / (np.abs(scores).max() or 1)).astype(np.float32)
        vectors -= vectors.mean(axis=0)
        gram = vectors.T @ vectors
        gram.flat[:: size + 1] += _RIDGE
        return np.append(np.linalg.solve(gram, (scores - scores.mean()) @ vectors), _NO_BIAS)

    def _indexes(self, policy: str, model: Model) -> tuple[FeatureIndex, EmbeddingIndex]:
        key = model.spec.features
        if key not in self._features:
            self._features[key] = FeatureIndex(self._catalog, key, model.spec.sizes.item)
        if policy not in self._embeddings:
            self._embeddings[policy] = EmbeddingIndex(self._catalog, model)
        self._embeddings[policy].follow(model)
        return self._features[key], self._embeddings[policy]
