"""The decide stage: answers a request with a ranked, explained slate."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from policy.arrays import Vectors
from policy.assignment import assign, unit_of
from policy.bandits.registry import epsilon_of
from policy.candidates import Candidates
from policy.clouds.clouds import CloudRules
from policy.features.base import FeatureSet
from policy.model import Model
from policy.next_item import Profile
from policy.ranking import Choice, Ranking, explores, profile_of, rank
from policy.retrieval.catalog import Catalog
from policy.retrieval.retriever import Search
from policy.sampling import seeded
from schemas.config import Config
from schemas.config.loop import EXTERNAL, SlateConfig
from schemas.events import SCHEMA_VERSION, Request
from schemas.log import DecisionRecord, Trace
from schemas.times import format_time
from streams.stages.candidates import CandidateFinder, visitor_keys, visitor_of
from streams.stages.cooldowns import CooldownRules
from streams.stages.intake import known_placement, model_context
from streams.stages.traces import pack_candidates
from streams.stages.user_cache import UserCache


@dataclass
class Served:
    """A model that answers requests, and the version that its decisions name."""

    model: Model
    version: str


class Answer(NamedTuple):
    """A decision, and what it saw."""

    event: dict[str, Any]  # as `schemas.events.Decision`, ready for JSON
    trace: Trace | None  # None where the platform's own ranker is to answer


class _Retrieved(NamedTuple):
    """A request whose candidates are found."""

    request: Request
    policy: str
    slate: SlateConfig
    context: dict[str, Any]
    users: dict[str, Vectors]  # by feature set
    profile: Profile
    choice: Choice
    search: Search | None
    rng: np.random.Generator


class Decider:
    """Turns requests into decisions. Its driver fills `catalog`, `user_cache` and `served`."""

    def __init__(
        self, config: Config, feature_sets: Mapping[str, FeatureSet], served: dict[str, Served]
    ) -> None:
        self._config = config
        self._feature_sets = {features.key: features for features in feature_sets.values()}
        self._epsilons = {name: epsilon_of(policy) for name, policy in config.policies.items()}
        self._cloud_rules, self._cooldown_rules = CloudRules(config.clouds), CooldownRules(config)
        self._holds_back_shown = any(each.shown_cooldown for each in config.slates)
        self._rngs: list[np.random.Generator] = []
        self.catalog = Catalog(self._feature_sets.values())
        self.user_cache = UserCache()
        self.finder = CandidateFinder(self.catalog, self.user_cache)
        self.served = served
        # Each decision's time and `_fullness`, until a heartbeat takes them.
        self.slates_made: deque[tuple[float, str]] = deque(maxlen=2**16)
        # The shares above zero and the salt, by which visitors are assigned to policies.
        self.split = (
            {name: policy.share for name, policy in config.policies.items() if policy.share > 0},
            config.experiment.salt,
        )

    @property
    def visitors(self) -> UserCache:
        """The name that `user_cache` had in 0.1.0."""
        return self.user_cache

    @property
    def thin_pool(self) -> int:
        return self.finder.thin_pool

    def policy_for(self, request: Request) -> str:
        shares, salt = self.split
        if len(shares) == 1:
            return next(iter(shares))
        return assign(unit_of(request.user_id, request.session_id, request.request_id), shares, salt)

    def prepare(self, most: int | None = None) -> None:
        """Takes up to `most` changed items into retrieval's indexes. Once it is called, requests never do that."""
        if any(slate.retrieval == "auto" for slate in self._config.slates):
            for name, served in self.served.items():
                self.finder.retriever.maintain(name, served.model, most)

    def decide(self, request: Request) -> Answer:
        """Raises `BadRecord` for a placement that is not configured."""
        return self.decide_all([request])[0]

    def decide_all(self, requests: Sequence[Request], *, for_wire: bool = False) -> list[Answer]:
        """The same as `decide` for each in turn, and quicker.

        With `for_wire` the clouds are JSON already and the candidates packed, so the answers are for encoding.
        """
        answers = []
        for run in _one_for_each_visitor(requests) if self._holds_back_shown else [requests]:
            for answer in self._answer_all([(each, self.policy_for(each)) for each in run], for_wire):
                # The join tells the other deciders. This one need not wait to hear it.
                for cooldown in self._cooldown_rules.shown(answer.trace.shown) if answer.trace else ():
                    self.user_cache.start_cooldown(cooldown)
                if answer.trace:
                    self.slates_made.append((answer.trace.shown.time, _fullness(answer.trace)))
                answers.append(answer)
        return answers

    def preview(self, request: Request, policy: str) -> Answer:
        """What `policy` would answer. It leaves no mark."""
        return self._answer_all([(request, policy)], for_wire=False)[0]

    def preview_ranking(self, request: Request, policy: str) -> tuple[Answer, Ranking]:
        """The same as `preview` for one of our own policies, with every candidate's score."""
        found = self._retrieve(request, policy, np.random.default_rng(0))
        assert found
        ranking = self._rank(found)
        return self._answer(found, ranking, for_wire=False), ranking

    def feature_set(self, policy: str) -> FeatureSet:
        return self._feature_sets[self.served[policy].model.spec.features]

    def _answer_all(self, asked: list[tuple[Request, str]], for_wire: bool) -> list[Answer]:
        """Step by step for all, since scoring sweeps the processor's cache and slows whatever follows it."""
        self._rngs += [np.random.default_rng(0) for _ in range(len(self._rngs), len(asked))]
        found = [self._retrieve(*each, rng) for each, rng in zip(asked, self._rngs, strict=False)]
        rankings = iter([self._rank(each) for each in found if each])
        return [
            self._answer(each, next(rankings), for_wire)
            if each
            else Answer(self._decision(request, policy, EXTERNAL, []) | {"external": True}, None)
            for (request, policy), each in zip(asked, found, strict=True)
        ]

    def _retrieve(self, request: Request, policy: str, rng: np.random.Generator) -> _Retrieved | None:
        """None where the platform's own ranker is to answer."""
        config, time = self._config, request.time
        assert time is not None
        if config.policies[policy].kind == EXTERNAL:
            return None
        placement = known_placement(request.placement, config.placements)
        slate = config.placements[placement] if placement else config.slate
        context, known = model_context(request.context, placement), self.user_cache.features(request.user_id)
        users = {key: each.user(known, context, time) for key, each in self._feature_sets.items()}
        model, visitor = self.served[policy].model, visitor_of(request)
        profile = profile_of(model, self.catalog, visitor, time)
        size = request.size or slate.size
        choice = Choice(visitor, time, placement, size, np.empty(0, np.intp), None, {}, slate.caps)
        search = self.finder.find(
            request,
            slate,
            choice,
            policy,
            model,
            profile,
            users[model.spec.features],
            seeded(rng, request.request_id),
            explores=explores(model, self._epsilons[policy]),
        )
        return _Retrieved(request, policy, slate, context, users, profile, choice, search, rng)

    def _rank(self, found: _Retrieved) -> Ranking:
        model, epsilon = self.served[found.policy].model, self._epsilons[found.policy]
        choice, user = found.choice, found.users[model.spec.features]
        for rounds_left in range(choice.size, -1, -1):
            ranking = rank(model, epsilon, self.catalog, choice, found.profile, user, found.rng)
            if not (
                rounds_left
                and choice.caps
                and found.search
                and len(ranking.slates) < choice.size
                and self.finder.widen(found.search, choice, ranking.slates.within_caps, found.rng)
            ):
                break
        return ranking

    def _answer(self, found: _Retrieved, ranking: Ranking, for_wire: bool) -> Answer:
        request, choice, served, catalog = (
            found.request,
            found.choice,
            self.served[found.policy],
            self.catalog,
        )
        query, scores, slates = ranking
        assert query.priors is not None
        chosen, probabilities, explored = slates.select()
        slate, pinned = query.candidates.take(chosen), [at + 1 for at in slates.pinned_positions]
        item_ids, positions = slate.ids(), list(range(1, len(chosen) + 1))
        clouds: Sequence[object] = [[] for _ in item_ids]
        if item_ids and (size := found.slate.explanation_tags):
            explain = served.model.clouds.explain_as_json if for_wire else served.model.clouds.explain
            clouds = explain(
                request.user_id, query.user_vector, slate, size, self._cloud_rules, found.profile
            )
        reasons = _reasons(served.model, found, slate, chosen.tolist())
        columns = item_ids, positions, scores[chosen].tolist(), probabilities, explored, reasons, clouds
        items = [
            {
                "item_id": item_id,
                "position": at,
                "score": score,
                "probability": chance,
                "explored": at_random,
                "pinned": at in pinned,
                "because": [] if at_random or at in pinned else because,
                "tags": tags,
            }
            for item_id, at, score, chance, at_random, because, tags in zip(*columns, strict=True)
        ]
        shown = DecisionRecord(
            request.request_id,
            request.user_id,
            found.policy,
            choice.time,
            item_ids,
            positions,
            {
                key: (user.tobytes(), catalog.vectors(key, choice.rows[chosen]).tobytes())
                for key, user in found.users.items()
            },
            found.context,
            request.session_id,
            choice.placement,
            query.priors[chosen].tolist(),
        )
        trace = Trace(
            shown,
            catalog.item_numbers[choice.rows].tobytes() if choice.given_ids is None and not for_wire else b"",
            choice.given_ids or [],
            pinned,
            dict(choice.caps),
            list(choice.visitor.recent_items),
            list(choice.visitor.similar_to),
            choice.size,
            found.search.sources if found.search else [],
        )
        if choice.given_ids is None and for_wire:
            rows, pins = choice.rows, list(choice.pins.values())
            rows = np.concatenate([np.delete(rows, pins), rows[pins]]) if pins else rows
            trace.packed_candidates = pack_candidates(
                catalog.item_numbers[rows], (n for _, n in trace.sources)
            )
        return Answer(self._decision(request, found.policy, served.version, items), trace)

    def _decision(
        self, request: Request, policy: str, version: str, items: list[dict[str, Any]]
    ) -> dict[str, Any]:
        assert request.time is not None
        placement = known_placement(request.placement, self._config.placements)
        where = {"session_id": request.session_id, "placement": placement}
        return {
            "type": "decision",
            "schema_version": SCHEMA_VERSION,
            "request_id": request.request_id,
            "user_id": request.user_id,
            **{name: value for name, value in where.items() if value is not None},
            "time": format_time(request.time),
            "policy": policy,
            "model_version": version,
            "items": items,
        }


def _reasons(model: Model, found: _Retrieved, slate: Candidates, places: list[int]) -> list[list[str]]:
    """Each item's `because`. Where scores ignore the history, only an item that it retrieved has any."""
    search, scores_follow = found.search, model.policy.uses_priors
    is_owed = [scores_follow or bool(search and search.found_by_history(place)) for place in places]
    if found.request.similar_to or not any(is_owed):
        return [[] for _ in places]
    reasons = model.next_item.because(found.profile, slate)
    return [because if owed else [] for because, owed in zip(reasons, is_owed, strict=True)]


def _fullness(trace: Trace) -> str:
    shown = len(trace.shown.item_ids)
    return "full" if shown == trace.size else "short" if shown else "empty"


def _one_for_each_visitor(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Splits the requests into runs in which no user or session comes twice."""
    first = 0
    visitors: set[str] = set()
    for place, request in enumerate(requests):
        if not visitors.isdisjoint(keys := visitor_keys(request)):
            yield requests[first:place]
            first, visitors = place, set()
        visitors.update(keys)
    yield requests[first:]
