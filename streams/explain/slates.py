"""What a visitor would be shown now, and why they would not be shown some item. Nothing is published."""

import math
import time
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from pydantic import ValidationError

from policy.ranking import Choice, Ranking, profile_of, rank
from policy.retrieval import bitmaps
from schemas.config import Config
from schemas.config.loop import EXTERNAL, PlacementConfig
from schemas.errors import UserError, describe, suggest
from schemas.events import Request
from schemas.filters import both
from schemas.joining import user_digest
from streams.explain.decisions import named_items
from streams.explain.lookup import Lookup, checked_id
from streams.explain.origins import origins
from streams.explain.users import explain_user
from streams.serving.replica import ServingReplica
from streams.stages.candidates import visitor_keys, visitor_of
from streams.stages.decide import Decider

HELD_BACK = {
    "unknown": "the catalogue has no item with this id",
    "removed": "it has been removed",
    "own": "they are its author",
    "cooldown": "it is cooling down after a click or a showing",
    "too_old": "it is older than max_item_age",
    "filtered": "it does not pass the filter",
    "not_retrieved": "it may be shown, but retrieval did not pick it as a candidate",
}


@dataclass(frozen=True)
class Question:
    """A request to imagine. Without a user it is anonymous, and without a policy it goes to the user's own."""

    user_id: str | None = None
    policy: str | None = None
    placement: str | None = None
    item_filter: str | None = None  # JSON

    def request(self, config: Config) -> Request:
        """Its id follows from the user, so that the same question draws the same slate."""
        for name, value, known in (
            ("policy", self.policy, own_policies(config)),
            ("placement", self.placement, config.placements),
        ):
            if value and value not in known:
                raise UserError(f"{name}: there is none of that name; {suggest(value[:64], known)}")
        user_id = None if self.user_id is None else checked_id("user", self.user_id)
        try:
            return Request.model_validate(
                {
                    "request_id": f"preview-{user_digest(user_id or '')}",
                    "user_id": user_id,
                    "time": time.time(),
                    "placement": self.placement,
                    "item_filter": msgspec.json.decode(self.item_filter) if self.item_filter else None,
                }
            )
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise UserError('filter: it is not JSON; write one such as {"genre": "folk"}') from None
        except ValidationError as error:
            raise UserError(describe(error)) from None


def own_policies(config: Config) -> list[str]:
    """Those that Slateloop can ask for a slate, shadows included."""
    return [name for name, each in config.policies.items() if each.kind != EXTERNAL]


def preview_slate(lookup: Lookup, question: Question) -> dict[str, Any]:
    config = lookup.servers.config
    request, is_known = question.request(config), _is_known(lookup, question)

    def preview(replica: ServingReplica) -> tuple[str, dict[str, Any], int]:
        assigned, policy = _policies(replica, request, question)
        decision, trace = replica.decider.preview(request, policy)
        if trace:
            for item, more in zip(decision["items"], origins(replica.decider, decision, trace), strict=True):
                item |= more
        return assigned, decision, len(replica.decider.catalog)

    assigned, decision, live_items = lookup.with_replica(preview)
    return {
        "decision": decision,
        "known": is_known,
        "assigned": assigned,
        "live_items": live_items,
        "policies": own_policies(config),
        "titles": lookup.titles(named_items(decision["items"])),
    }


def explain_absence(lookup: Lookup, question: Question, item_id: str) -> dict[str, Any]:
    """Why the item is held back, or else its rank among the candidates.

    One that is held back has no `rank`. Unless it is unknown or removed, it has the score that it would get.
    """
    config = lookup.servers.config
    request, is_known = question.request(config), _is_known(lookup, question)
    checked_id("item", item_id)

    def judge(replica: ServingReplica) -> dict[str, Any]:
        decider, policy = replica.decider, _policies(replica, request, question)[1]
        if policy not in decider.served:
            raise UserError(f"this user is served by your own ranker, {policy}; name a policy to ask instead")
        answer, ranking = decider.preview_ranking(request, policy)
        positions = {item["item_id"]: item["position"] for item in answer.event["items"]}
        candidates = ranking.query.candidates.ids()
        held_back = None if item_id in candidates else _held_back(decider, config, request, policy, item_id)
        score = place = None
        if held_back not in ("unknown", "removed"):
            score, place = _standing(decider, request, policy, ranking, item_id, positions)
        return {
            "policy": policy,
            "held_back": held_back,
            "score": score,
            "rank": None if held_back else place,
            "rank_if_candidate": place,
            "position": positions.get(item_id),
            "candidates": len(candidates),
            "slate_size": len(positions),
        }

    return {"user_id": question.user_id, "known": is_known, "item_id": item_id} | lookup.with_replica(judge)


def in_words(absence: dict[str, Any]) -> str:
    """What `explain_absence` found, in a sentence or two."""
    score, place, candidates = absence["score"], absence["rank_if_candidate"], absence["candidates"]
    if held_back := absence["held_back"]:
        would = (
            "" if score is None else f" It would score {score:.3g}, for rank {place} of {candidates + 1:,}."
        )
        return f"Held back ({held_back}): {HELD_BACK[held_back]}.{would}"
    standing = f"It scores {score:.3g}, for rank {place} of {candidates:,} candidates"
    if absence["position"]:
        return f"It is shown, at position {absence['position']}. {standing}."
    if place <= absence["slate_size"]:
        return f"Not held back. {standing}, but a cap or an explored item takes its place."
    return f"Not held back. {standing}, and the slate has room for {absence['slate_size']}."


def _is_known(lookup: Lookup, question: Question) -> bool:
    """Raises `Erased`."""
    return bool(question.user_id and explain_user(lookup, question.user_id)["known"])


def _policies(replica: ServingReplica, request: Request, question: Question) -> tuple[str, str]:
    """The policy that the visitor is assigned to, and the one to ask. It loads the visitor."""
    replica.visitors.load(visitor_keys(request))
    assigned = replica.decider.policy_for(request)
    return assigned, question.policy or assigned


def _held_back(decider: Decider, config: Config, request: Request, policy: str, item_id: str) -> str:
    """The first rule that keeps an item from being a candidate."""
    assert request.time is not None
    catalog, now = decider.catalog, request.time
    slate = config.placements[request.placement] if request.placement else config.slate
    item_filter = both(slate.item_filter if isinstance(slate, PlacementConfig) else None, request.item_filter)
    rows = catalog.rows_or_new([item_id])
    history = profile_of(decider.served[policy].model, catalog, visitor_of(request), now).history
    rules = {
        "removed": not catalog.may_show(rows).all(),
        # An item that only clicks have named is unknown too, once there is a catalogue.
        "unknown": not bitmaps.has_each(catalog.eligible(None), rows).all(),
        "own": rows[0] in catalog.rows_by(request.user_id),
        "cooldown": item_id in decider.user_cache.cooling_down(request.user_id, now, slate)
        or (slate.cooldown == math.inf and rows[0] in history),
        "too_old": not bitmaps.has_each(catalog.eligible(None, slate.max_item_age, now), rows).all(),
        "filtered": not bitmaps.has_each(catalog.eligible(item_filter), rows).all(),
    }
    return next((name for name, holds in rules.items() if holds), "not_retrieved")


def _standing(
    decider: Decider, request: Request, policy: str, ranking: Ranking, item_id: str, positions: dict[str, int]
) -> tuple[float, int]:
    """The item's score and rank among the candidates, which it joins if it is not one. Ties go as in the slate."""
    assert request.time is not None
    query, scores, catalog = ranking.query, ranking.scores, decider.catalog
    if item_id not in (ids := query.candidates.ids()):
        ids, model, visitor = [*ids, item_id], decider.served[policy].model, visitor_of(request)
        rows = catalog.rows_or_new(ids)
        choice = Choice(visitor, request.time, request.placement, query.size, rows, None, {}, {})
        profile = profile_of(model, catalog, visitor, request.time)
        scores = rank(model, 0.0, catalog, choice, profile, query.user_vector, query.rng).scores
    order = np.lexsort((np.array([positions.get(each, math.inf) for each in ids]), -scores)).tolist()
    own = ids.index(item_id)
    return float(scores[own]), order.index(own) + 1
