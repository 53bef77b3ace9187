"""The decide stage: answers a request with a ranked, explained slate."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_intdigest

from policy.arrays import Floats, Rows, Vectors
from policy.assignment import assign
from policy.bandits.registry import epsilon_of
from policy.base import Query
from policy.clouds.clouds import CloudRules
from policy.features.base import FeatureSet
from policy.model import Model
from policy.retrieval.catalog import NO_AUTHOR, Catalog
from policy.sampling import sample
from policy.selection import select
from schemas.config import Config
from schemas.config.loop import EXTERNAL
from schemas.events import SCHEMA_VERSION, Request
from schemas.joining import Cooldown
from schemas.log import DecisionRecord, Trace
from schemas.times import format_time
from streams.stages.intake import present
from streams.stages.user_cache import UserCache

logger = logging.getLogger(__name__)

# Past this many live items per candidate, a request seldom meets the best ones.
_THIN_SAMPLE = 50


@dataclass
class Served:
    model: Model
    version: str


class Answer(NamedTuple):
    event: dict[str, Any]  # as `schemas.events.Decision`, ready for JSON
    trace: Trace | None  # None where the platform's own ranker is to answer


class _Drawn(NamedTuple):
    """A request whose candidates are drawn."""

    request: Request
    policy: str
    context: dict[str, Any]
    users: dict[str, Vectors]  # by feature set
    query: Query
    rows: Rows  # the candidates' in the catalogue
    from_pool: bool


class Decider:
    """It keeps nothing of its own: its driver fills `catalog`, `user_cache` and `served`."""

    def __init__(
        self, config: Config, feature_sets: Mapping[str, FeatureSet], served: dict[str, Served]
    ) -> None:
        self._config, self._slate = config, config.slate
        self._feature_sets = {features.key: features for features in feature_sets.values()}
        self._shares = {name: policy.share for name, policy in config.policies.items() if policy.share > 0}
        self._epsilons = {name: epsilon_of(policy) for name, policy in config.policies.items()}
        self._cloud_rules = CloudRules(config.clouds)
        self._rngs: list[np.random.Generator] = []
        self._warned = False
        self.thin_pool = 0  # the pool's size, while it dwarfs the sample
        self.catalog = Catalog(self._feature_sets.values())
        self.user_cache = UserCache()
        self.served = served

    @property
    def visitors(self) -> UserCache:
        """The name that `user_cache` had in 0.1.0."""
        return self.user_cache

    def policy_for(self, request: Request) -> str:
        if len(self._shares) == 1:
            return next(iter(self._shares))
        return assign(request.user_id or request.request_id, self._shares, self._config.experiment.salt)

    def decide(self, request: Request) -> Answer:
        return self.decide_all([request])[0]

    def decide_all(self, requests: Sequence[Request], *, for_wire: bool = False) -> list[Answer]:
        """The same as `decide` for each in turn, and quicker.

        With `for_wire` the clouds are JSON already, so the events are only good for encoding.
        """
        cooldown, answers = self._slate.shown_cooldown, []
        for run in _one_for_each_user(requests) if cooldown else [requests]:
            for answer in self._answer_all([(each, self.policy_for(each)) for each in run], for_wire):
                # The join tells the other deciders. This one need not wait to hear it.
                if cooldown and answer.trace and (shown := answer.trace.shown).user_id is not None:
                    self.user_cache.start_cooldown(
                        Cooldown(shown.user_id, shown.item_ids, shown.time + cooldown)
                    )
                answers.append(answer)
        return answers

    def preview(self, request: Request, policy: str) -> Answer:
        """What `policy` would answer. It leaves no mark."""
        return self._answer_all([(request, policy)], for_wire=False)[0]

    def _answer_all(self, asked: list[tuple[Request, str]], for_wire: bool) -> list[Answer]:
        """Step by step for all, since scoring sweeps the processor's cache and slows whatever follows it."""
        self._rngs += [np.random.default_rng(0) for _ in range(len(self._rngs), len(asked))]
        drawn = [self._draw(*each, rng) for each, rng in zip(asked, self._rngs, strict=False)]
        scores = iter([self._score(each) for each in drawn if each])
        return [
            self._answer(each, next(scores), for_wire)
            if each
            else Answer(_decision(request, policy, EXTERNAL, []) | {"external": True}, None)
            for (request, policy), each in zip(asked, drawn, strict=True)
        ]

    def _draw(self, request: Request, policy: str, rng: np.random.Generator) -> _Drawn | None:
        """None where the platform's own ranker is to answer."""
        assert request.time is not None
        if self._config.policies[policy].kind == EXTERNAL:
            return None
        features = self.served[policy].model.spec.features
        context, profile = present(request.context), self.user_cache.features(request.user_id)
        users = {key: each.user(profile, context, request.time) for key, each in self._feature_sets.items()}
        given_ids, rows = self._candidate_rows(request, request.time, seeded(rng, request.request_id))
        candidates = self.catalog.candidates(features, rows, given_ids)
        query = Query(request.user_id, users[features], candidates, rng)
        return _Drawn(request, policy, context, users, query, rows, given_ids is None)

    def _score(self, drawn: _Drawn) -> Floats:
        return self.served[drawn.policy].model.policy.score(drawn.query) if len(drawn.rows) else np.empty(0)

    def _answer(self, drawn: _Drawn, scores: Floats, for_wire: bool) -> Answer:
        request, policy, context, users, query, rows, from_pool = drawn
        assert request.time is not None
        served, catalog, candidates, rng = self.served[policy], self.catalog, query.candidates, query.rng
        if not np.isfinite(scores.sum()):
            scores = np.nan_to_num(scores)
        if self._slate.max_per_author:
            kept = _best_of_each_author(scores, catalog.authors(rows), self._slate.max_per_author, rng)
            candidates, scores, rows = candidates.take(kept), scores[kept], rows[kept]

        chosen, probabilities, explored = select(
            scores, request.size or self._slate.size, self._epsilons[policy], rng
        )
        slate = candidates.take(chosen)
        item_ids, positions = slate.ids(), list(range(1, len(chosen) + 1))
        clouds: Sequence[object] = [[]] * len(chosen)
        if item_ids and (size := self._slate.explanation_tags):
            explain = served.model.clouds.explain_as_json if for_wire else served.model.clouds.explain
            clouds = explain(request.user_id, query.user_vector, slate, size, self._cloud_rules)
        items = [
            {
                "item_id": item_id,
                "position": at,
                "score": score,
                "probability": chance,
                "explored": random,
                "tags": tags,
            }
            for item_id, at, score, chance, random, tags in zip(
                item_ids, positions, scores[chosen].tolist(), probabilities, explored, clouds, strict=True
            )
        ]
        vectors = {
            key: (user.tobytes(), catalog.vectors(key, rows[chosen]).tobytes()) for key, user in users.items()
        }
        shown = DecisionRecord(
            request.request_id, request.user_id, policy, request.time, item_ids, positions, vectors, context
        )
        trace = Trace(shown, catalog.numbers(rows)) if from_pool else Trace(shown, b"", candidates.ids())
        return Answer(_decision(request, policy, served.version, items), trace)

    def _candidate_rows(
        self, request: Request, time: float, rng: np.random.Generator
    ) -> tuple[list[str] | None, Rows]:
        catalog, slate = self.catalog, self._slate
        own = catalog.rows_by(request.user_id)
        if request.candidates is not None:
            excluded = set(request.exclude or ())
            return catalog.given([each for each in request.candidates if each not in excluded], own)
        pool = catalog.pool(None if slate.max_item_age is None else time - slate.max_item_age)
        self.thin_pool = len(pool) if len(pool) > _THIN_SAMPLE * slate.candidates else 0
        if self.thin_pool and not self._warned:
            self._warned = True
            logger.warning(
                "The pool has %d items and a request samples only %d, so it seldom meets the best ones. "
                "Raise slate.candidates, set slate.max_item_age, or send candidates with each request.",
                len(pool),
                slate.candidates,
            )
        blocked = (
            catalog.rows_of([*(request.exclude or ()), *self.user_cache.cooling_down(request.user_id, time)])
            | own
        )
        return None, sample(
            pool,
            max(slate.candidates, request.size or slate.size),
            np.fromiter(blocked, np.intp, len(blocked)),
            rng,
        )


def seeded(rng: np.random.Generator, request_id: str) -> np.random.Generator:
    """Setting a generator's state takes a tenth of the time of making a new one."""
    state = {"state": xxh3_128_intdigest(request_id.encode()), "inc": 1}
    rng.bit_generator.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    return rng


def _one_for_each_user(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Runs of them in which no user comes twice."""
    first = 0
    users: set[str | None] = set()
    for place, request in enumerate(requests):
        if request.user_id in users and request.user_id is not None:
            yield requests[first:place]
            first, users = place, set()
        users.add(request.user_id)
    yield requests[first:]


def _best_of_each_author(scores: Floats, authors: Rows, most: int, rng: np.random.Generator) -> Rows:
    """The cap narrows the candidates before the slate is drawn, so that its probabilities stay true."""
    order = np.lexsort((rng.random(len(scores)), -scores, authors))
    grouped = authors[order]
    rank = np.arange(len(order)) - grouped.searchsorted(grouped)
    return np.sort(order[(rank < most) | (grouped == NO_AUTHOR)])


def _decision(request: Request, policy: str, version: str, items: list[dict[str, Any]]) -> dict[str, Any]:
    assert request.time is not None
    return {
        "type": "decision",
        "schema_version": SCHEMA_VERSION,
        "request_id": request.request_id,
        "user_id": request.user_id,
        "time": format_time(request.time),
        "policy": policy,
        "model_version": version,
        "items": items,
    }
