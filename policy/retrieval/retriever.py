"""From a request to its candidates: the filter first, and then the best that pass from several sources."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.ridge import solve_for
from policy.base import Query
from policy.compiled import kernel
from policy.features.geometry import unit
from policy.model import Model
from policy.next_item.profile import Profile
from policy.next_item.vectors import add_scaled
from policy.retrieval import bitmaps, uniform
from policy.retrieval.catalog import Catalog
from policy.retrieval.item_index import ItemIndex
from policy.retrieval.picks import Picks
from policy.sampling import sample, seeded
from policy.visitor import Visitor
from schemas.filters import Filter

# Shares of the candidates. The nearest vectors get the rest, and a uniform sample whatever a source leaves.
_UNIFORM, _TRENDS, _NEW, _LIKED = 0.05, 0.15, 0.05, 0.1
# Without and with `similar_to`: the neighbours' share, and the weight of likeness in features beside the embeddings.
_NEIGHBOURS, _LIKENESS = (0.35, 0.2), (3.0, 5.0)

LARGE = 50_000  # items. A larger catalogue's requests get a part of `slate.candidates`, to stay quick
_PART = 0.3
# There, most of them are the best by their priors of a longlist that is this many times as long. Its shares:
_LONGER = 4
_LONG_NEIGHBOURS, _LONG_ALIKE, _LONG_NEAREST = 0.5, 0.25, 0.25
_PROBES = 128  # items that a policy scores to show what it likes
_RIDGE = 0.1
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
    # It gains how many rows each source gave, in their order.
    sources: list[tuple[str, int]] = field(default_factory=list)

    def found_by_history(self, place: int) -> bool:
        """Whether the visitor's history led to the candidate at this place."""
        for source, count in self.sources:
            if (place := place - count) < 0:
                return source in ("neighbours", "nearest")
        return False


class Retriever:
    """Finds the candidates for requests in one catalogue, for any number of models."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._indexes: dict[str, ItemIndex] = {}  # by policy
        self._is_maintained = False
        self._rng = np.random.default_rng(0)

    def maintain(self, policy: str, model: Model, most: int | None = None) -> None:
        """Takes up to `most` changes into the indexes. Once a driver calls this, requests leave them to it."""
        self._is_maintained = True
        self._index(policy, model, most)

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
            rows = sample(pool, count, np.array(sorted(set(search.blocked.tolist())), np.intp), rng)
            search.sources.append(("sample" if total > count else "all", len(rows)))
            return rows
        if self._is_large:
            count = min(count, max(int(count * _PART), 4 * search.size))
        if total <= count:
            rows = bitmaps.members(eligible, total)
            search.sources.append(("all", total))
            return rows[catalog.item_numbers[rows].argsort(kind="stable")]  # one order in every decider
        return self._from_sources(search, Picks(catalog, eligible, total, count), rng)

    @property
    def _is_large(self) -> bool:
        return len(self._catalog.index.ids) > LARGE

    def _from_sources(self, search: Search, picks: Picks, rng: np.random.Generator) -> Rows:
        catalog, model, profile = self._catalog, search.model, search.profile
        next_item, is_similar = model.next_item, bool(search.visitor.similar_to)
        index = self._index(search.policy, model, 0 if self._is_maintained else None)
        seed, phase = uniform.steady_seed(search.visitor, search.time, model.impressions)
        if search.explores:
            seed = int(rng.integers(2**62))

        history = profile.history[: len(_FADING)]
        weights = np.ones_like(_FADING) if is_similar else _FADING
        likeness = unit(weights[: len(history)] @ catalog.vectors(model.spec.features, history))
        taste = index.query(
            _LIKENESS[is_similar] * likeness, profile.query if next_item.has_learned else None
        )
        liking = index.query(self._liking(search, seed, phase))
        has_taste, has_liking = taste.any(), liking.any()
        has_longlist = self._is_large and len(history) > 0 and not is_similar

        if search.explores or not is_similar:
            picks.take_uniform(picks.quota(_UNIFORM), seed, phase)
            picks.credit("sample")
        if next_item.has_learned and len(history) and not has_longlist:
            picks.take_first(partial(next_item.neighbours, profile), picks.quota(_NEIGHBOURS[is_similar]))
            picks.credit("neighbours")
        if next_item.has_learned and not is_similar:
            picks.take_first(partial(next_item.popular, catalog.index), picks.quota(_TRENDS))
            picks.credit("popular")
        picks.take_new(index, taste if len(history) else liking, picks.quota(_NEW))
        picks.credit("new")
        if has_liking:
            picks.take_nearest(index, liking, picks.quota(_LIKED) if len(history) else picks.left // 2)
            picks.credit("policy")
        if has_longlist:
            rows = _longlist(search, picks.wider(_LONGER), index, likeness, taste)
            priors = next_item.score(profile, catalog.candidates(model.spec.features, rows))
            picks.take_best(rows, priors, picks.left)
        elif has_taste:
            picks.take_nearest(index, taste, picks.left)
        picks.credit("nearest" if len(history) else "popular")
        picks.take_uniform(picks.left, seed + 1, phase)
        picks.credit("sample")
        search.sources += picks.sources
        return picks.rows()

    def _liking(self, search: Search, seed: int, phase: float) -> Vectors:
        """The direction among features in which the policy's scores rise, by a ridge regression on a sample."""
        model, catalog, size = search.model, self._catalog, search.model.spec.sizes.item
        if search.visitor.similar_to or not model.impressions:
            return np.zeros(size, np.float32)
        live = catalog.eligible(None)
        rows = uniform.by_trial(catalog.by_number, live, min(_PROBES, bitmaps.count(live)), seed, phase)
        probes = catalog.candidates(model.spec.features, rows)
        query = Query(search.visitor.user_id, search.user_vector, probes, seeded(self._rng, str(seed)))
        scores, vectors = np.asarray(model.policy.score(query), float), probes.vectors()
        moment = _centre(vectors, scores if np.isfinite(scores.sum()) else np.nan_to_num(scores))
        return unit(_ridge(vectors.T @ vectors, moment))

    def _index(self, policy: str, model: Model, most: int | None) -> ItemIndex:
        if policy not in self._indexes:
            self._indexes[policy] = ItemIndex(self._catalog, model)
        self._indexes[policy].update(model, most)
        return self._indexes[policy]


def _longlist(search: Search, picks: Picks, index: ItemIndex, likeness: Vectors, taste: Vectors) -> Rows:
    """What a visitor with a history may take next, for the next-item model to choose from.

    Features have a search of their own. Beside the embeddings, an item that few have taken would never be near.
    """
    neighbours = partial(search.model.next_item.neighbours, search.profile)
    picks.take_first(neighbours, picks.quota(_LONG_NEIGHBOURS))
    for query, share in (index.query(likeness), _LONG_ALIKE), (taste, _LONG_NEAREST):
        if query.any():
            picks.take_nearest(index, query, picks.quota(share))
    return picks.rows()


@kernel
def _centre(vectors: Vectors, scores: Floats) -> Floats:
    """Takes their mean off the vectors, and returns their sum weighted by the scores, which are scaled to 1."""
    mean, moment, largest = np.zeros(vectors.shape[1], np.float32), np.zeros(vectors.shape[1]), 1e-300
    for n in range(len(scores)):
        largest = max(largest, abs(scores[n]))
        add_scaled(mean, 1 / len(scores), vectors[n])
    usual = 0.0
    for score in scores:
        usual += score / largest
    usual /= len(scores)
    for n in range(len(scores)):
        add_scaled(vectors[n], -1.0, mean)
        weight = np.float32(scores[n] / largest) - np.float32(usual)  # exactly zero where all are equal
        for d in range(len(moment)):
            moment[d] += weight * vectors[n, d]
    return moment


@kernel
def _ridge(gram: Vectors, moment: Floats) -> Vectors:
    size = len(moment)
    packed, solution = np.empty(size * (size + 1) // 2), np.empty(size)
    for i in range(size):
        for j in range(i + 1):
            packed[i * (i + 1) // 2 + j] = gram[i, j]
    solve_for(packed, _RIDGE, moment, solution)
    return solution.astype(np.float32)
